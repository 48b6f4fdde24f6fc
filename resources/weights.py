"""Finding an embedded model's files, and the revision that names their content."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.resources.cache import Cache

MODEL_FILES = ["*.json", "*.safetensors", "*.jinja", "*.model", "*.txt"]
# Narrower, so that scores saved in a model's folder do not make it another model.
REVISION_FILES = [
    "*config.json", "*token*.json", "*.safetensors*", "*.jinja", "*.model", "vocab.*", "merges.txt",
]  # fmt: skip


def locate(
    name: str, cache: Cache, revision: str | None = None, *, subfolders: bool = False
) -> tuple[str, Path, str]:
    """The full name, folder and revision of a hub model or a folder.

    A chat model's subfolders hold other formats, but an embedder keeps its pooling in one.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").exists():
            raise ModelError(
                f"{folder} has no config.json. Name the folder of a transformers model."
            )
        files = sorted(path for pattern in REVISION_FILES for path in folder.glob(pattern))
        revision = fingerprint({path.name: _digest(path, cache) for path in files})
        return str(folder.resolve()), folder, revision

    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if _is_downloaded(name, revision):
        disable_progress_bars()
    try:
        snapshot = snapshot_download(
            name,
            revision=revision,
            allow_patterns=MODEL_FILES,
            ignore_patterns=None if subfolders else ["*/*"],
        )
    except (OSError, ValueError) as error:
        raise ModelError(
            f"{name} is neither a folder nor a model that could be fetched from the Hugging Face "
            f"Hub ({type(error).__name__}). Check the name and the network; for a model on a "
            "server, add --base-url."
        ) from None
    return name, Path(snapshot), Path(snapshot).name


def require_matching_architecture(model_directory: Path) -> None:
    """Refuse multimodal weights under a text model's config, before any cached answer is used."""
    with suppress(OSError, ValueError):
        config = json.loads((model_directory / "config.json").read_bytes())
        is_multimodal = "ForConditionalGeneration" in str(config.get("architectures"))
        if is_multimodal and config.get("model_type", "").endswith("_text"):
            raise ModelError(
                f"Cannot load {model_directory}: its weights are multimodal, and its config.json "
                f"describes a {config['model_type']} model. Train the judge again, or replace "
                "config.json with the base model's."
            )


def _is_downloaded(name: str, revision: str | None) -> bool:
    from huggingface_hub import try_to_load_from_cache

    try:
        return isinstance(try_to_load_from_cache(name, "config.json", revision=revision), str)
    except ValueError:
        return False


def _digest(path: Path, cache: Cache) -> str:
    """Weights take long to read, so a file's hash is remembered until the file is touched."""
    status = path.stat()
    key = fingerprint(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if not (digest := cache.record("file", key)):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        cache.keep_record("file", key, digest)
    return str(digest)
