"""Failures that a user can mend. Their messages name the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class RubricateError(Exception):
    """The base of every error that is shown without a traceback."""


class InputError(RubricateError):
    """A task, rubric, data or settings file cannot be used as it is."""


class ModelError(RubricateError):
    """A model cannot be reached, loaded or understood."""


class BudgetError(RubricateError):
    """The next request could take the run past its token budget."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """Offer the closest of the known names, or else all of them."""
    by_folded = {option.casefold(): option for option in known}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from: {', '.join(by_folded.values())}."
