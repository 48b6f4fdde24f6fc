"""The base of every record that is read from or written to a file."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from rubricate.evaluators.errors import InputError, suggestion


class Record(BaseModel):
    """Immutable, and strict about keys: a misspelt setting must not pass for its default."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, fields: Any) -> Any:
        for key in fields if isinstance(fields, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggestion(str(key), cls.model_fields)}")
        return fields

    @classmethod
    def parse(cls, fields: object, source: object) -> Self:
        """Validate what a user wrote, naming `source` and the key in any error."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(
                str(part + 1 if isinstance(part, int) else part) for part in first["loc"]
            )
            cause = first["msg"].removeprefix("Value error, ")
            raise InputError(": ".join(filter(None, [str(source), key, cause]))) from None


def _ascending(scale: tuple[float, float]) -> tuple[float, float]:
    if scale[0] >= scale[1]:
        raise ValueError("write the scale as [lowest, highest], such as [1, 5]")
    low, high = (int(end) if end.is_integer() else end for end in map(float, scale))
    return low, high


Scale = Annotated[tuple[int | float, int | float], AfterValidator(_ascending)]
