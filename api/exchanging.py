"""Rubrics to and from other tools."""

import json
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rubricate.evaluators.errors import InputError, suggestion
from rubricate.evaluators.interchange.exporting import WRITERS, Exported, Format, export_rubric
from rubricate.evaluators.interchange.importing.assembly import build_rubric_fields
from rubricate.evaluators.interchange.importing.drafts import RubricDraft, SourceError
from rubricate.evaluators.interchange.importing.markdown import read_markdown
from rubricate.evaluators.interchange.importing.structured import read_structure
from rubricate.evaluators.rubric import Rubric
from rubricate.resources.files import (
    by_extension,
    read_any_yaml,
    read_document,
    require_separate,
    write_text,
)
from rubricate.resources.home import Home
from rubricate.resources.rubric_output import write_rubric_text
from rubricate.resources.rubrics import rubric_yaml
from rubricate.resources.versions import Reference, Versions


class RubricImportWarning(UserWarning):
    """`notes` lists each part of the source that `import_rubric` left out or changed."""

    def __init__(self, path: str | Path, notes: Sequence[str]) -> None:
        super().__init__(path, notes)
        self.path, self.notes = path, list(notes)

    def __str__(self) -> str:
        return "\n- ".join([f"Not all of {self.path} was imported as written:", *self.notes])


def export(rubric: Reference, format: Format, *, out: str | Path | None = None) -> Exported:
    """Write a rubric for another tool, and say what that format cannot carry."""
    if format not in WRITERS:
        raise InputError(f"There is no format {format!r}. {suggestion(format, WRITERS)}")
    source = Versions(Home()).read(rubric)
    source.require_accepted()
    exported = export_rubric(source, format)
    if out:
        require_separate(Path(out), *([] if isinstance(rubric, Rubric) else [Path(rubric)]))
        write_text(Path(out), exported.text)
    return exported


def import_rubric(
    path: str | Path,
    *,
    inputs: Sequence[str] | str | None = None,
    instruction: str | None = None,
    out: str | Path | None = None,
) -> Rubric:
    """Read another tool's rubric. Issue a `RubricImportWarning` for what is left out or changed.

    `inputs` are the columns that its judge is to see: by default the source's, or else `text`.
    """
    path = Path(path)
    draft = _read_draft(path)
    try:
        fields = build_rubric_fields(
            draft, [inputs] if isinstance(inputs, str) else inputs, instruction
        )
    except SourceError as error:
        raise InputError(f"{path}: {error}") from None
    rubric = Rubric.parse({"name": path.stem} | fields, path)
    # Before writing, so that a filter that turns the warning into an error leaves no file.
    if draft.notes:
        warnings.warn(RubricImportWarning(path, draft.notes), stacklevel=2)
    if out:
        require_separate(Path(out), path)
        write_rubric_text(Path(out), rubric_yaml(rubric))
    return rubric


def _read_draft(path: Path) -> RubricDraft:
    read_source, draft = by_extension(_READERS, path), RubricDraft()
    try:
        source = read_source(path)
        if read_source is read_document:
            draft.criteria = read_markdown(source, draft, path.stem)
        else:
            draft.criteria = read_structure(source, draft)
    except SourceError as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Flatten it.") from None
    if not draft.criteria:
        message = (
            f"{path} holds no criterion in a recognized form. List the criteria as "
            "`- Name: description` in Markdown, or under the key `criteria` in JSON or YAML."
        )
        raise InputError("\n- ".join([message, *draft.notes[:10]]))
    return draft


def _build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, whose first value `json` would drop."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is set twice")
        mapping[key] = value
    return mapping


def _parse_json(text: str, path: Path) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_build_json_object)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Correct it.") from None


def _read_json(path: Path) -> Any:
    return _parse_json(read_document(path), path)


def _read_json_lines(path: Path) -> Any:
    return [_parse_json(line, path) for line in read_document(path).split("\n") if line.strip()]


_READERS: dict[str, Callable[[Path], Any]] = {
    ".md": read_document,
    ".txt": read_document,
    ".json": _read_json,
    ".jsonl": _read_json_lines,
    ".yaml": read_any_yaml,
    ".yml": read_any_yaml,
}
