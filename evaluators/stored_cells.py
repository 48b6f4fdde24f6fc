"""Every form in which a home may hold the cells of a row, so that `purge` finds them all.

Homes and rubrics' `fitted_to` also know rows in an earlier rendering: of a chat only the text of
each message, without escapes, and any other object with the keys of all rows.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations

import polars as pl
from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError

from rubricate.evaluators.chat import messages, readable, transcript
from rubricate.evaluators.json_values import JSON
from rubricate.evaluators.pairs import PROMPT, find_shared_start, split_chats, truncate_chat
from rubricate.evaluators.table import Table, as_text

# Padding costs this much for each row, so wider objects are not padded.
MAX_PADDED_KEYS = 1000


class _TextPart(BaseModel):
    text: str


class _TextOnlyMessage(BaseModel):
    role: str = Field(validation_alias=AliasChoices("role", "from"))
    content: str | list[_TextPart] = Field(validation_alias=AliasChoices("content", "value"))


_TEXT_ONLY_CHAT = TypeAdapter(list[_TextOnlyMessage])


def list_stored_cells(row: Sequence[str]) -> set[str]:
    """`row` is the row's cells as `Table.strings` gives them."""
    return {*row, *map(readable, row), *_iterate_pair_cells(row), *_iterate_text_only_cells(row)}


def render_text_only(cell: str) -> str:
    """Return what `readable` returned for `cell` in the earlier rendering."""
    return _join_text_only(chat) if (chat := _parse_text_only(cell)) else cell


def render_earlier_texts(
    table: Table, indices: Sequence[int], inputs: Sequence[str], pair_columns: Sequence[str]
) -> list[list[str]]:
    """The cells of each text of the rows at `indices`, in the earlier rendering."""
    *context, _ = inputs
    names = [*filter(table.has, context), *(pair_columns or inputs[-1:])]
    columns = [_encode_earlier_cells(table.column(name), indices) for name in names]
    texts = []
    for row in zip(*columns, strict=True):
        cells = dict(zip(names, map(render_text_only, row), strict=True))
        responses = [cells[name] for name in pair_columns or inputs[-1:]]
        chats = list(map(_parse_text_only, row[-2:])) if pair_columns else []
        if chats and (count := len(find_shared_start(*chats))):
            cells[PROMPT] = _join_text_only(chats[0][:count])
            responses = [_join_text_only(chat[count:]) for chat in chats]
        shown = [cells[name] for name in context if name in cells]
        texts += [[*shown, response] for response in responses]
    return texts


def _encode_earlier_cells(column: pl.Series, indices: Sequence[int]) -> list[str]:
    chosen = column.rename("cell").gather(list(indices))
    if column.dtype == JSON:
        chosen = _pad_objects(column.rename("cell").ext.storage(), indices)
    return [
        json.dumps(cell, ensure_ascii=False, default=str)
        if isinstance(cell, list | dict)
        else as_text(str(cell) if isinstance(cell, bool) else cell)
        for cell in chosen.to_list()
    ]


def _pad_objects(documents: pl.Series, indices: Sequence[int]) -> pl.Series:
    """Decode the `documents` at `indices` with the schema that polars infers from all of them.

    Where the objects of one list have different keys, their inferred order varies between runs.
    """
    chosen = documents.gather(list(indices))
    if all(map(_parse_text_only, chosen.drop_nulls())):
        return chosen
    keys = documents.str.extract_all(r'[{ ]"[^"\\]*": ').explode(empty_as_null=True)
    if keys.n_unique() <= MAX_PADDED_KEYS:
        lines = ('{"cell":' + documents.drop_nulls() + "}").str.join("\n").item().encode()
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            schema = pl.scan_ndjson(lines, infer_schema_length=None).collect_schema()
            return chosen.str.json_decode(schema["cell"])
    return chosen


def _iterate_pair_cells(row: Sequence[str]) -> Iterator[str]:
    """A pair of chats is stored as their shared turns and the rest of each, up to some turn."""
    for first, second in combinations(filter(None, map(messages, row)), 2):
        for turn_number in range(1, max(len(first), len(second)) + 1):
            chats = truncate_chat(first, turn_number), truncate_chat(second, turn_number)
            yield from map(transcript, (*chats, *split_chats(*chats)))
            if chats == (first, second):
                break


def _iterate_text_only_cells(row: Sequence[str]) -> Iterator[str]:
    chats = list(filter(None, map(_parse_text_only, row)))
    yield from map(_join_text_only, chats)
    for first, second in combinations(chats, 2):
        count = len(find_shared_start(first, second))
        yield from map(_join_text_only, (first[:count], first[count:], second[count:]))


def _parse_text_only(cell: str) -> list[_TextOnlyMessage]:
    try:
        return _TEXT_ONLY_CHAT.validate_json(cell) if cell.startswith("[") else []
    except ValidationError:
        return []


def _join_text_only(chat: Sequence[_TextOnlyMessage]) -> str:
    def get_text(message: _TextOnlyMessage) -> str:
        content = message.content
        text = content if isinstance(content, str) else "\n".join(part.text for part in content)
        return text.replace("\r\n", "\n").strip()

    if len(chat) == 1:
        return get_text(chat[0])
    return "\n\n".join(f"{message.role}: {get_text(message)}" for message in chat)
