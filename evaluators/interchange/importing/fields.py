"""A JSON or YAML mapping that tracks which of its keys have been consumed."""

import re
from typing import Any

from rubricate.evaluators.interchange.importing.drafts import RubricDraft, SourceError

_POLARITY_KEY = re.compile(r"negat|invers|invert|revers|polarity|direction|better|weight|desir")
_NEGATIVE_VALUE = re.compile(r"-[\d.]+|negative|penalty|pitfall|flaw|bad|avoid", re.IGNORECASE)


def normalize_key(key: object) -> str:
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-zA-Z])[ -](?=[a-zA-Z])", "_", str(key))
    return snake_case.casefold()


def join_path(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


class Fields:
    """Keys match in any case style. Those with an empty value count as absent."""

    def __init__(self, mapping: dict[Any, Any], path: str) -> None:
        self.path = path
        self.unread = {
            str(key): value for key, value in mapping.items() if value not in (None, "", [], {})
        }

    def find_key(self, *aliases: str, of_type: Any = object) -> str | None:
        keys = (key for alias in aliases for key in self.unread if normalize_key(key) == alias)
        return next((key for key in keys if isinstance(self.unread[key], of_type)), None)

    def get(self, *aliases: str, of_type: Any = object) -> Any:
        key = self.find_key(*aliases, of_type=of_type)
        return None if key is None else self.unread[key]

    def pop(self, *aliases: str, of_type: Any = object) -> Any:
        key = self.find_key(*aliases, of_type=of_type)
        return None if key is None else self.unread.pop(key)

    def pop_boolean(self, *aliases: str) -> bool | None:
        if (key := self.find_key(*aliases)) is None:
            return None
        value = str(self.unread.pop(key)).casefold()
        if value not in ("true", "yes", "1", "false", "no", "0"):
            raise SourceError(join_path(self.path, key), "expected true or false.")
        return value in ("true", "yes", "1")

    def report_unread(self, rubric: RubricDraft, *, is_criterion: bool = False) -> None:
        """Report the remaining keys by name only, because a value could be a credential."""
        for key, value in self.unread.items():
            is_negative = is_criterion and _NEGATIVE_VALUE.fullmatch(str(value))
            if is_negative or _POLARITY_KEY.search(normalize_key(key)):
                raise SourceError(
                    join_path(self.path, key),
                    "this key may change a weight or a direction, and is not recognized. Use "
                    "`weight` or `higher_is_better` on each criterion.",
                )
        if self.unread:
            keys = [f"`{key}`" for key in self.unread]
            listed = ", ".join(keys[:10]) + (f" and {len(keys) - 10} more" if keys[10:] else "")
            rubric.omit(self.path, listed, " ".join(map(str, self.unread.values())))
        self.unread = {}
