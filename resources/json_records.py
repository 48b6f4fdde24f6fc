"""Reading JSON and JSON Lines files, in batches."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import polars as pl
from pydantic_core import from_json

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.json_values import parse_json, reject_constant
from rubricate.resources import limits
from rubricate.resources.frames import build_column, choose_dtype, find_types

CHUNK_CHARACTERS = 4_000_000
# Excel's limit. Each row gets a cell for every key of the file.
MAX_COLUMNS = 16_384

# The values of consecutive rows, from about one chunk of the file.
Batches = Iterator[list[Any]]

_DECODER = json.JSONDecoder(parse_constant=reject_constant)
_WHITESPACE = re.compile(r"[ \t\r\n]*")
_NEXT_OBJECT = re.compile(r"[ \t\r\n]*,[ \t\r\n]*(?=\{)")
_FIRST_KEY = re.compile(r'\{\s*"[^"]*"')


def read_json(path: Path, _: object) -> Iterator[tuple[pl.DataFrame, int]]:
    return _read_frames(path, _parse_array)


def read_json_lines(path: Path, _: object) -> Iterator[tuple[pl.DataFrame, int]]:
    return _read_frames(path, _parse_lines)


def _read_frames(
    path: Path, parse: Callable[[Path, TextIO], Batches]
) -> Iterator[tuple[pl.DataFrame, int]]:
    """Read twice, since any row may bring a new key or type, and all frames need one schema."""

    def read_batches(max_rows: int, column_count: int) -> Iterator[list[dict[str, Any]]]:
        step, first = limits.get_batch_rows(column_count), 1
        with path.open(encoding="utf-8-sig", errors="surrogatepass") as file:
            for values in parse(path, file):
                del values[max_rows - first + 1 :]
                for start in range(0, len(values), step):
                    yield _require_objects(values[start : start + step], path, first + start)
                if (first := first + len(values)) > max_rows:
                    return

    types: defaultdict[str, set[type]] = defaultdict(set)
    row_count = 0
    for records in read_batches(sys.maxsize, 1):
        names = dict.fromkeys(chain.from_iterable(records))
        if len(types.keys() | names) > MAX_COLUMNS:
            raise InputError(
                f"{path} has over {MAX_COLUMNS:,} different top-level keys, and each is a column. "
                "Write one object for each row, and nest the keys that vary under one key."
            )
        for name in names:
            types[name] |= find_types([record.get(name) for record in records])
        row_count += len(records)
    dtypes, first = {name: choose_dtype(found) for name, found in types.items()}, 1
    # A log may have grown since the first pass.
    for records in read_batches(row_count, len(dtypes)):
        columns = [
            build_column(name, [record.get(name) for record in records], dtype)
            for name, dtype in dtypes.items()
        ]
        yield pl.DataFrame(columns), first
        first += len(records)


def _require_objects(values: list[Any], path: Path, first: int) -> list[dict[str, Any]]:
    if set(map(type, values)) == {dict}:
        return values
    for number, value in enumerate(values, first):
        if not isinstance(value, dict | None):
            raise InputError(
                f"{path}, row {number}: this is not a JSON object. Write each row as one, such "
                'as {"text": "..."}.'
            )
    return [value or {} for value in values]


def _build_syntax_error(path: Path, line: int, cause: object) -> InputError:
    return InputError(
        f"{path}, line {line}: this is not JSON ({getattr(cause, 'msg', cause)}). Write null for "
        "a missing value, and leave out comments and final commas."
    )


def _parse_lines(path: Path, file: TextIO) -> Batches:
    """A blank line is a blank row, so that row numbers are line numbers."""
    first = 1
    while lines := file.readlines(CHUNK_CHARACTERS):
        values: list[Any] = []
        try:
            for line in lines:
                values.append(parse_json(text) if (text := line.strip()) else None)
        except ValueError as error:
            raise _build_syntax_error(path, first + len(values), error) from None
        yield values
        first += len(lines)


class _Scanner:
    """Decodes values from a moving window of the file."""

    def __init__(self, path: Path, file: TextIO) -> None:
        self._path, self._file = path, file
        self._text, self._offset, self._first_line = "", 0, 1

    def _extend_window(self) -> bool:
        if chunk := self._file.read(max(CHUNK_CHARACTERS, len(self._text) - self._offset)):
            self._first_line += self._text.count("\n", 0, self._offset)
            self._text, self._offset = self._text[self._offset :] + chunk, 0
        return bool(chunk)

    def build_error(self, cause: object) -> InputError:
        line = self._first_line + self._text.count("\n", 0, getattr(cause, "pos", self._offset))
        return _build_syntax_error(self._path, line, cause)

    def peek_character(self) -> str:
        """The next character that is not whitespace, or "" at the end of the file."""
        while True:
            whitespace = _WHITESPACE.match(self._text, self._offset)
            self._offset = whitespace.end() if whitespace else self._offset
            if self._offset < len(self._text) or not self._extend_window():
                return self._text[self._offset : self._offset + 1]

    def skip_character(self, character: str) -> bool:
        is_next = self.peek_character() == character
        self._offset += is_next
        return is_next

    def decode_items(self) -> list[Any]:
        """The array's next items, about as far as the window reaches. Stops before a comma."""
        if self.peek_character() == "]":
            raise self.build_error("trailing comma")
        is_short = len(self._text) - self._offset < CHUNK_CHARACTERS // 2
        is_last_window = is_short and not self._extend_window()
        # Rows tend to start alike. If the text before the last such start is a valid array, the
        # cut is between two items, and one call decodes them all.
        if key := _FIRST_KEY.match(self._text, self._offset):
            cut = self._text.rfind(",", self._offset, self._text.rfind(key[0]))
            cut = self._text.rfind("]", self._offset) if is_last_window else cut
            with suppress(ValueError, TypeError):
                if cut > 0:
                    items = from_json(f"[{self._text[self._offset : cut]}]", allow_inf_nan=False)
                    self._offset = cut
                    return list(items)
        window, items = self._text, [self.decode_value()]
        while self._text is window and (comma := _NEXT_OBJECT.match(window, self._offset)):
            self._offset = comma.end()
            items.append(self.decode_value())
        return list(items)

    def decode_value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._offset)
            except json.JSONDecodeError as error:
                # The window may end inside a string, or inside a token such as "false".
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if not (is_cut and self._extend_window()):
                    raise self.build_error(error) from None
                limits.require_fits_memory(self._path, len(self._text))
            except (ValueError, RecursionError) as error:
                raise self.build_error(error) from None
            else:
                self._offset = end
                return value


def _require_single_row(value: Any, path: Path) -> Any:
    """Refuse an object of columns, as pandas' `to_json` and `Dataset.to_dict` give by default."""
    columns = list(value.values()) if isinstance(value, dict) else []
    if all(isinstance(column, dict) for column in columns):
        keys = {tuple(column) for column in columns}
        is_table = len(keys) == 1 and (len(columns) > 1 or "".join(keys.pop()).isdigit())
    else:
        is_table = (
            all(isinstance(column, list) for column in columns)
            and len(set(map(len, columns))) == 1
            and not all(isinstance(cell, dict) for cell in chain(*columns))
        )
    if is_table:
        raise InputError(
            f"{path} holds one object of columns or rows. Write an array with an object for each "
            'row, as to_json(orient="records") does. If it is one row, put it inside [ ].'
        )
    return value


def _parse_array(path: Path, file: TextIO) -> Batches:
    """The items of a top-level array. Any other top-level value is one row."""
    scanner = _Scanner(path, file)
    if not scanner.skip_character("["):
        if scanner.peek_character():
            yield [_require_single_row(scanner.decode_value(), path)]
    elif not scanner.skip_character("]"):
        yield scanner.decode_items()
        while scanner.skip_character(","):
            yield scanner.decode_items()
        if not scanner.skip_character("]"):
            raise scanner.build_error("expected a comma or ]")
    if scanner.peek_character():
        raise scanner.build_error("text after the end; name a JSON Lines file .jsonl")
