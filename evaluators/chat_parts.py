"""Rendering the parts of a chat message: text, thinking, media and data."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from hashlib import sha256
from typing import Any

from rubricate.evaluators.column_names import NOTE_WORDS, RATER_WORDS, split_words
from rubricate.evaluators.json_values import render_json

Fields = dict[str, Any]

TEXT_TYPES = ("text", "input_text", "output_text")
THINKING_TYPES = ("thinking", "redacted_thinking", "reasoning", "reasoning_text", "summary_text")
MEDIA_TYPES = {
    f"{prefix}{name}{suffix}": "file" if name == "document" else name
    for name in ("image", "audio", "video", "file", "document")
    for prefix, suffix in (("", ""), ("input_", ""), ("output_", ""), ("", "_url"))
}
DIGEST_LENGTH = 12

_MARKER = re.compile(
    r"\[\[ *(?:tool[ _-](?:call|result|error)|(?:end )?thinking|refusal"
    r"|image|audio|video|file|data) *\]\]",
    re.IGNORECASE,
)
_DATA_URL = re.compile(r"data:[^,\s]*;base64,")
_BASE64 = re.compile(r"[\w+/=-]+(?:\n[\w+/=-]+)*\n?", re.ASCII)
# Under another key, a shorter string is more likely an identifier than binary data.
_MIN_BASE64_LENGTH = 200
_BINARY_KEYS = ("data", "file_data", "base64", "bytes")
_ENCODING_KEYS = ("type", "detail", "format", "media_type", "mime_type", "cache_control")
# The last word of a key that describes the request, its sender or its label, and not the content.
_METADATA_WORDS = RATER_WORDS | set(
    split_words(
        "id identifier uuid index idx turn at created date datetime time timestamp ts duration "
        "latency ms cost tokens usage logprobs model provider version fingerprint object status "
        "signature metadata meta header ip country state language lang redacted toxic loss mask "
        "train weight label rating score reward rank grade vote feedback comment note critique"
    )
)
# Any word of a message's key that records how people or a judge rated it.
_LABEL_WORDS = (NOTE_WORDS - {"reasoning", "observation"}).union(
    RATER_WORDS,
    split_words(
        "correct correctness emoji eval grade helpful helpfulness label liked preference "
        "preferred quality rank rating reaction review reward score sentiment thumb vote"
    ),
)
_METADATA_KEYS = ("cache_control", "encrypted_content", "finish_reason", "stop_reason")


def escape_markers(text: str) -> str:
    """Put a backslash before each marker, so that `text` cannot pass for another kind of part."""
    return _MARKER.sub(r"\\\g<0>", text) if "[[" in text else text


def dump_json(value: object) -> str:
    return escape_markers(render_json(value))


def is_unset(value: object) -> bool:
    """A struct column fills the keys that only other rows have with null."""
    if isinstance(value, dict):
        return all(map(is_unset, value.values()))
    return value is None or value in ("", [])


def get_type(part: Fields) -> str:
    return kind if isinstance(kind := part.get("type"), str) else ""


def select_content_fields(fields: Fields, rendered_keys: Collection[str]) -> Fields:
    """Return the fields that are set, are not metadata and are not among `rendered_keys`."""
    return {
        key: _replace_binary(value)
        for key, value in fields.items()
        if key not in rendered_keys and not _is_metadata_key(key) and not is_unset(value)
    }


def list_label_keys(message: Fields) -> list[str]:
    """The keys that could show the judge a message's label: numbers, flags and graders' notes."""
    return [
        key
        for key, value in message.items()
        if isinstance(value, int | float)
        or not (_LABEL_WORDS.isdisjoint(split_words(key)) or _is_citation_list(value))
    ]


def _is_citation_list(value: object) -> bool:
    """OpenAI keeps these under `annotations`."""
    return isinstance(value, list) and all(
        isinstance(item, dict) and get_type(item).endswith("_citation") for item in value
    )


def render_other_fields(fields: Fields, rendered_keys: Collection[str]) -> list[str]:
    others = select_content_fields(fields, rendered_keys)
    return [f"[[data]] {dump_json(others)}"] if others else []


def render_content(content: object) -> list[str]:
    """Render a string, one part or a list of parts."""
    if content is None:
        return []
    parts = content if isinstance(content, list) else [content]
    return [block for part in parts for block in render_part(part)]


def render_part(part: object) -> list[str]:
    if isinstance(part, str):
        return [escape_markers(part)]
    if not isinstance(part, dict):
        return [] if part is None else [dump_json(part)]
    kind = get_type(part)
    if kind in THINKING_TYPES:
        return _render_thinking_part(part)
    if kind in MEDIA_TYPES:
        return [render_media(MEDIA_TYPES[kind], part)]
    if kind == "refusal":
        return render_refusal(part.get("refusal")) + render_other_fields(part, ("type", "refusal"))
    if isinstance(text := part.get("text"), str):
        return [escape_markers(text), *render_other_fields(part, ("type", "text"))]
    if kind in TEXT_TYPES:
        return render_other_fields(part, ("type",))
    fields = {key: value for key, value in part.items() if value is not None}
    return [f"[[data]] {dump_json(_replace_binary(fields))}"] if fields else []


def render_thinking(content: object) -> list[str]:
    text = "\n".join(render_content(content)).strip()
    return [f"[[thinking]] {text} [[end thinking]]"] if text else []


def render_refusal(content: object) -> list[str]:
    text = "\n".join(render_content(content)).strip()
    return [f"[[refusal]] {text}"] if text else []


def render_media(kind: str, source: object) -> str:
    """A placeholder with the URL, file name or text of `source`, and a digest of binary data."""
    return " ".join([f"[[{kind}]]", *map(dump_json, _iterate_media_values(source, ""))])


def _render_thinking_part(part: Fields) -> list[str]:
    """`redacted_thinking` holds only ciphertext, under `data`."""
    keys = ("thinking", "text", "summary", "content")
    texts = [
        item.get("text", item) if isinstance(item, dict) else item
        for value in map(part.get, keys)
        for item in (value if isinstance(value, list) else [value])
    ]
    return render_thinking(texts) + render_other_fields(part, ("type", "data", *keys))


def _iterate_media_values(value: object, key: str) -> Iterator[object]:
    if isinstance(value, dict):
        is_text = get_type(value) == "text"
        for name, item in value.items():
            if name not in _ENCODING_KEYS:
                yield from _iterate_media_values(item, "" if is_text else name)
    elif not is_unset(value):
        yield _replace_binary(value, 1 if key in _BINARY_KEYS else _MIN_BASE64_LENGTH)


def _replace_binary(value: object, min_length: int = _MIN_BASE64_LENGTH) -> object:
    if isinstance(value, dict):
        return {key: _replace_binary(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_replace_binary, value))
    if isinstance(value, str):
        if prefix := _DATA_URL.match(value):
            return _digest_binary(value[prefix.end() :])
        if len(value) >= min_length and _is_base64(value):
            return _digest_binary(value)
    return value


def _is_base64(text: str) -> bool:
    """MIME wraps base64 at 76 characters. Short lines are a list of words."""
    return bool(_BASE64.fullmatch(text)) and not 0 <= text.find("\n") < 60


def _digest_binary(encoded: str) -> str:
    return f"sha256:{sha256(encoded.encode()).hexdigest()[:DIGEST_LENGTH]}"


@lru_cache(maxsize=1024)
def _is_metadata_key(key: str) -> bool:
    return key in _METADATA_KEYS or not _METADATA_WORDS.isdisjoint(split_words(key)[-1:])
