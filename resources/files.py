"""Reading YAML, and writing any file so that a crash leaves the old one whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
import yaml

from rubricate.evaluators.errors import InputError
from rubricate.resources import limits
from rubricate.resources.drafts import open_replacement

T = TypeVar("T")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the usual reasons that a file cannot be read into plain messages."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}. Check the path."
        ) from None
    except UnicodeDecodeError:
        with path.open(encoding="utf-8", errors="replace") as file:
            line = next(number for number, text in enumerate(file, 1) if "\ufffd" in text)
        raise InputError(
            f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8."
        ) from None


def read_text(path: Path) -> str:
    with reading(path):
        return path.read_bytes().decode("utf-8-sig")


class _Loader(yaml.SafeLoader):
    """Keeps `No` and dates as text, and refuses a repeated key, which would lose the first."""

    def construct_document(self, node: yaml.Node) -> Any:
        """Aliases of aliases let a few lines stand for billions of values."""
        waiting = [node]
        for _ in range(limits.YAML_VALUES):
            if not waiting:
                return super().construct_document(node)
            if isinstance(part := waiting.pop(), yaml.CollectionNode):
                is_mapping = isinstance(part, yaml.MappingNode)
                waiting += chain.from_iterable(part.value) if is_mapping else part.value
            if len(waiting) > limits.YAML_VALUES:
                break
        raise RecursionError

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(None, None, "a key must be a word", key.start_mark)
            if key.value in names:
                raise yaml.MarkedYAMLError(
                    None, None, f"{key.value!r} is set twice", key.start_mark
                )
            names.add(key.value)
        return super().construct_mapping(node, deep)


for _tag in ("bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def read_document(path: Path) -> str:
    """A file that a person typed, as opposed to data."""
    with reading(path):
        remedy = "Name a task or rubric here, and keep the rows in a data file."
        limits.require_size(path, path.stat().st_size, limits.YAML_BYTES, remedy)
    return read_text(path)


def read_any_yaml(path: Path) -> Any:
    try:
        return yaml.load(read_document(path), _Loader)
    except RecursionError:
        raise InputError(
            f"{path} is nested too deeply, or has over {limits.YAML_VALUES:,} values once its "
            "aliases are written out. Simplify it."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line}: {error.problem}. Use plain spaces and no tabs or no-break "
            "ones, write each key once, and put quotes around text that holds a colon."
        ) from None
    except ValueError as error:
        raise InputError(
            f"{path} holds a value that its tag rules out ({error}). Mend it."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path} holds control characters. Save it as UTF-8 text.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    if not isinstance(fields := read_any_yaml(path), dict):
        raise InputError(f"{path} must hold lines of the form `key: value`.")
    return {key: value for key, value in fields.items() if value is not None}


class _Dumper(yaml.SafeDumper):
    """Writes a list of plain values on one line, and a repeated value in full."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_tuple(self, items: tuple[object, ...]) -> yaml.Node:
        flat = not any(isinstance(item, dict | tuple) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=flat)


_Dumper.add_representer(tuple, _Dumper.represent_tuple)


def to_yaml(fields: object) -> str:
    return yaml.dump(fields, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def parquet(frame: pl.DataFrame) -> bytes:
    buffer = BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def write_bytes(path: Path, content: bytes) -> None:
    with open_replacement(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def require_separate(out: Path, *sources: Path) -> None:
    """Refuse, before any work is done, an output that would destroy one of the inputs."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file to write to.")
    if out.exists() and any(source.exists() and out.samefile(source) for source in sources):
        raise InputError(f"{out} is one of the inputs. Choose another file to write to.")


def by_extension(options: dict[str, T], path: Path) -> T:
    if path.suffix.lower() not in options:
        raise InputError(f"{path}: unknown format. End the name in one of {', '.join(options)}.")
    return options[path.suffix.lower()]
