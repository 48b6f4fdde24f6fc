"""A trained judge's folder: a Hugging Face model, with its card and its rubric."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from textwrap import indent
from typing import Any

from rubricate.evaluators.errors import InputError
from rubricate.resources.drafts import open_draft, open_replacement
from rubricate.resources.files import to_yaml

RUBRIC_FILE, CARD_FILE = "rubric.yaml", "README.md"

HEADING = "# A judge trained with Rubricate"
CARD = """---
{metadata}---

{heading}

This model scores texts under the rubric in `rubric.yaml`, which holds the prompt that it was
trained on. From this folder:

    rubricate score rubric.yaml DATA --model . --out scores.csv

It has learned from people's labels of the texts named below, and may have memorised some of them.
The base model's licence applies to it.

## Lineage

{lineage}"""


def model_card(base_model: str, lineage: Mapping[str, Any]) -> str:
    """A base model in a folder is named without its path, since the card may be published."""
    is_folder = Path(base_model).is_absolute()
    metadata = {"library_name": "transformers", "pipeline_tag": "text-generation"}
    tags = {"tags": ["rubricate", "llm-judge"]} | ({} if is_folder else {"base_model": base_model})
    named = {"base model": Path(base_model).name if is_folder else base_model, **lineage}
    return CARD.format(
        heading=HEADING, metadata=to_yaml(metadata | tags), lineage=indent(to_yaml(named), "    ")
    )


def require_free(out: Path, base_model: str) -> None:
    """Refuse, before any training, a folder whose files a checkpoint would overwrite."""
    if out.is_file():
        raise InputError(f"{out} is a file. Name a folder for the trained judge.")
    if out.is_dir() and out.resolve() == Path(base_model).resolve():
        raise InputError(f"{out} is the model that is to be trained. Name another folder.")
    is_ours = (out / CARD_FILE).is_file() and HEADING.encode() in (out / CARD_FILE).read_bytes()
    if out.is_dir() and any(out.iterdir()) and not is_ours:
        raise InputError(f"{out} holds other files. Name an empty or a new folder.")
    with open_draft(out / ".writable"):
        pass


def copy_checkpoint(stored: Path, out: Path) -> None:
    """Over an earlier one, if need be. The card goes first, so a broken copy is known as ours."""
    names = sorted((file.name for file in stored.iterdir()), key=lambda name: name != CARD_FILE)
    for name in names:
        with (stored / name).open("rb") as source, open_replacement(out / name) as file:
            shutil.copyfileobj(source, file)
    for shard in out.glob("model*.safetensors*"):
        if shard.name not in names:
            shard.unlink()
