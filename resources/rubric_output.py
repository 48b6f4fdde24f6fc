"""Writing a command's rubric without destroying a file that a person wrote or edited."""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain
from pathlib import Path

from rubricate.evaluators.errors import InputError
from rubricate.resources.artifacts import Artifact, ArtifactStore
from rubricate.resources.drafts import is_special_file
from rubricate.resources.files import read_text, reading, write_text

HEADER = "# Written by Rubricate, which replaces this file only while it is unedited ({}).\n"
_CHECKSUM_LINE = re.compile(r"\A# Written by Rubricate.*\(([0-9a-f]{16})\)\.\n")


def require_replaceable(path: Path, known_texts: Iterable[str] = ()) -> None:
    """Raise InputError unless `path` is absent, empty, or a command's unedited output.

    Such output starts with its checksum. A file without one must equal one of `known_texts`.
    """
    with reading(path):
        if not path.exists() or is_special_file(path):
            return
        text = _normalize(path.read_bytes().decode("utf-8-sig", "replace"))
    body = _CHECKSUM_LINE.sub("", text)
    if text.strip() and text != _add_checksum(body) and text not in map(_normalize, known_texts):
        raise InputError(
            f"{path} was written or edited by hand, so it is not replaced. "
            "Choose another --out, or move the file away."
        )


def write_rubric_text(path: Path, text: str, known_texts: Iterable[str] = ()) -> None:
    """Write `text` under a checksum line, if `require_replaceable` allows it."""
    require_replaceable(path, chain([text], known_texts))
    write_text(path, _add_checksum(_normalize(text)))


def iterate_stored_texts(
    store: ArtifactStore, kind: str, name: str = "rubric.yaml"
) -> Iterator[str]:
    """The rubrics that artifacts of `kind` produced. One that was given may be a person's."""
    for artifact in store.all(kind):
        if "given" not in artifact.manifest.inputs and (artifact.folder / name).exists():
            yield read_text(artifact.folder / name)


def deliver_rubric(store: ArtifactStore, artifact: Artifact, out: Path | None) -> Path:
    """Return the path of the artifact's rubric file, or of its copy at `out`."""
    stored = artifact.folder / "rubric.yaml"
    if out:
        known_texts = iterate_stored_texts(store, artifact.manifest.kind)
        try:
            write_rubric_text(out, read_text(stored), known_texts)
        except InputError as error:
            raise InputError(f"{error} The new rubric is in {stored}.") from None
    return out or stored


def _normalize(text: str) -> str:
    """Git and Windows convert line endings, which is not an edit."""
    return text.replace("\r\n", "\n")


def _add_checksum(text: str) -> str:
    return HEADER.format(sha256(text.encode()).hexdigest()[:16]) + text
