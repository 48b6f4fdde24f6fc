"""Cells that hold a conversation, as a list of chat messages.

The shapes of OpenAI (Chat Completions and Responses), Anthropic, TRL and ShareGPT all become the
same messages. A tool's result is a turn of its own, as in OpenAI's shape.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from rubricate.evaluators import chat_parts
from rubricate.evaluators.chat_parts import (
    Fields,
    dump_json,
    escape_markers,
    get_type,
    is_unset,
    list_label_keys,
)
from rubricate.evaluators.json_values import parse_json
from rubricate.evaluators.nested_cells import decode_cell

USER_ROLES = ("user", "human")
ASSISTANT_ROLES = ("assistant", "gpt", "model")
_TOOL_ROLES = ("tool", "function")
_ROLES = (*USER_ROLES, *ASSISTANT_ROLES, *_TOOL_ROLES, "system", "developer")
_OTHER_SPEAKERS = ("agent", "ai", "bot", "customer", "function_call", "observation")

_THINKING_KEYS = ("reasoning_content", "reasoning", "thinking")
_CONTENT_KEYS = ("content", "value", "parts")
_PAYLOAD_KEYS = ("tool_calls", "function_call", "refusal", "audio")
_CALL_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id")
_ARGUMENT_KEYS = ("arguments", "input", "args")
_ERROR_STATUSES = ("error", "failed", "failure")
_CALL_KEYS = ("id", "index", "type", "name", *_CALL_ID_KEYS)
_CALL_TYPE = re.compile(r"\w+_call|(?:\w+_)?tool_use")
_RESULT_TYPE = re.compile(r"\w+_call_output|(?:\w+_)?tool_result")
_LINE_BREAKS = r"\n\r\v\f\x1c-\x1e\x85\u2028\u2029"
_UNSAFE_NAME = re.compile(rf"[{_LINE_BREAKS}:()\"]|\[\[")


@dataclass(frozen=True, slots=True)
class Message:
    """One turn. `text` is its rendered content, with tool calls and placeholders."""

    role: str
    text: str
    name: str = ""


@dataclass(slots=True)
class _ToolCall:
    """`is_ambiguous` means that another call of the same tool awaited its result with this one."""

    id: object
    name: str
    arguments: str
    is_ambiguous: bool = False


@dataclass(slots=True)
class _Turn:
    """`is_item` marks a turn that ends with an item of the Responses API, which has no role."""

    role: str
    name: str = ""
    blocks: list[str] = field(default_factory=list)
    is_item: bool = False

    def build_message(self) -> Message:
        has_markers = any(block.startswith("[[") for block in self.blocks)
        text = "\n".join(filter(str.strip, self.blocks) if has_markers else self.blocks)
        return Message(self.role, _clean_text(text), self.name)


class _ChatParser:
    """Collects turns, and matches each tool result to its call."""

    def __init__(self) -> None:
        self.turns: list[_Turn] = []
        self._pending_calls: list[_ToolCall] = []

    def add_item(self, item: Fields) -> None:
        if (role := _get_role(item)) is None:
            self._add_part(item, "assistant", "")
            if self.turns and self.turns[-1].role == "assistant":
                self.turns[-1].is_item = True
            return
        content_key = next((key for key in _CONTENT_KEYS if item.get(key) is not None), "content")
        rendered_keys = ["type", "role" if item.get("role") else "from", content_key, "name"]
        if role in _TOOL_ROLES:
            self._add_result(item, content_key, rendered_keys)
        else:
            self._add_message(item, role, content_key, rendered_keys)

    def _add_message(
        self, item: Fields, role: str, content_key: str, rendered_keys: list[str]
    ) -> None:
        role, name = _quote_name(role), _quote_name(item.get("name"))
        if self.turns and self.turns[-1].is_item and (role, name) == ("assistant", ""):
            self.turns[-1].is_item = False
        else:
            self.turns.append(_Turn(role, name))
        content = item.get(content_key)
        for key in _THINKING_KEYS:
            self._extend_turn(role, name, chat_parts.render_thinking(item.get(key)))
        if isinstance(content, dict) and not (get_type(content) or _is_part(content)):
            # A structured answer, all of whose keys are content.
            self._extend_turn(role, name, [dump_json(content)])
            content = None
        for part in _as_list(content):
            self._add_part(part, role, name)
        blocks = chat_parts.render_refusal(item.get("refusal"))
        for key, kind in (("images", "image"), ("audio", "audio")):
            blocks += [chat_parts.render_media(kind, media) for media in _as_list(item.get(key))]
        for call in (*_list_calls(item.get("tool_calls")), *_list_calls(item.get("function_call"))):
            blocks += self._render_call(call if isinstance(call, dict) else {"arguments": call})
        rendered_keys += [*_THINKING_KEYS, *_PAYLOAD_KEYS, "images", *list_label_keys(item)]
        self._extend_turn(role, name, blocks + chat_parts.render_other_fields(item, rendered_keys))

    def _add_part(self, part: object, role: str, name: str) -> None:
        if isinstance(part, dict) and _RESULT_TYPE.fullmatch(get_type(part)):
            if self.turns and self.turns[-1].role == role and not any(self.turns[-1].blocks):
                self.turns.pop()
            content_key = "content" if part.get("output") is None else "output"
            self._add_result(part, content_key, ["type", content_key, "name"])
        elif isinstance(part, dict) and _CALL_TYPE.fullmatch(get_type(part)):
            self._extend_turn(role, name, self._render_call(part))
        else:
            self._extend_turn(role, name, chat_parts.render_part(part))

    def _extend_turn(self, role: str, name: str, blocks: list[str]) -> None:
        if not blocks:
            return
        if not self.turns or (self.turns[-1].role, self.turns[-1].name) != (role, name):
            self.turns.append(_Turn(role, name))
        self.turns[-1].blocks += blocks

    def _render_call(self, fields: Fields) -> list[str]:
        for key in ("function", "custom"):
            if isinstance(nested := fields.get(key), dict):
                fields = {k: v for k, v in (fields | nested).items() if k != key}
        key = next((key for key in _ARGUMENT_KEYS if fields.get(key) is not None), "")
        if not (key or _CALL_TYPE.fullmatch(get_type(fields))):
            # The arguments may stand beside the name, under any key.
            own = {k: v for k, v in fields.items() if k in _CALL_KEYS or v is None}
            key, fields = (
                "arguments",
                own | {"arguments": {k: fields[k] for k in fields if k not in own}},
            )
        call = _ToolCall(
            fields.get("call_id") or fields.get("id"),
            _quote_name(fields.get("name") or get_type(fields)),
            _render_arguments(fields.get(key)),
        )
        for other in reversed(self._pending_calls):
            if other.name == call.name:
                other.is_ambiguous = call.is_ambiguous = True
                break
        self._pending_calls.append(call)
        return [
            f"[[tool call]] {call.name} {call.arguments}",
            *[f"[[tool error]] {call.name}"] * (fields.get("status") in _ERROR_STATUSES),
            *chat_parts.render_other_fields(fields, ("type", "name", key)),
        ]

    def _add_result(self, fields: Fields, content_key: str, rendered_keys: list[str]) -> None:
        call_id = next(filter(None, map(fields.get, _CALL_ID_KEYS)), None)
        subject = _quote_name(fields.get("name") or fields.get("tool_name"))
        if call := self._pop_call(call_id, subject):
            subject = f"{call.name} {call.arguments}" if call.is_ambiguous else call.name
        subject = subject or _quote_name(call_id)
        is_error = fields.get("is_error") is True or fields.get("status") in _ERROR_STATUSES
        blocks = _render_result(fields.get(content_key))
        blocks += chat_parts.render_other_fields(fields, [*rendered_keys, "tool_name", "is_error"])
        role = _get_role(fields)
        # A bare text under the role `tool` is a turn of a plain chat.
        if subject or is_error or not role:
            role = "tool"
            blocks.insert(0, f"[[tool {'error' if is_error else 'result'}]] {subject}".rstrip())
        self.turns.append(_Turn(role, "", blocks))

    def _pop_call(self, call_id: object, name: str) -> _ToolCall | None:
        """A result without an id answers the first pending call of its tool."""
        for index, call in enumerate(self._pending_calls):
            if call.id == call_id if call.id and call_id else name in ("", call.name):
                return self._pending_calls.pop(index)
        return None


def messages(cell: str) -> list[Message]:
    """The messages in a cell's JSON or Python repr, or none if it holds anything else."""
    if (value := decode_cell(cell)) is None:
        return []
    if isinstance(value, dict):
        # A record with a `role` and a `value` is no ShareGPT message, which has `from`.
        is_record = "role" in value and "value" in value
        value = [value] if _get_role(value) in _ROLES and not is_record else None
    if not isinstance(value, list):
        return []
    if all(map(_is_plain_message, value)):
        return [
            Message(item["role"], _clean_text(escape_markers(item["content"]))) for item in value
        ]
    if not _is_chat(value):
        return []
    parser = _ChatParser()
    try:
        for item in value:
            parser.add_item(item)
    except RecursionError:
        return []
    return [turn.build_message() for turn in parser.turns] or [Message("assistant", "")]


def transcript(turns: Sequence[Message]) -> str:
    """One turn is its bare text, so that it is judged as the same text in a plain cell would be.

    A line of a message that reads as the start of a turn gets a leading backslash.
    """
    roles = frozenset([turn.role for turn in turns])
    if len(turns) == 1 and not turns[0].name:
        return _escape_turn_starts(f"\n{turns[0].text}", roles)[1:]
    return "\n\n".join(
        f"{turn.role}{f' ({turn.name})' if turn.name else ''}: "
        + _escape_turn_starts(turn.text, roles)
        for turn in turns
    )


def readable(cell: str) -> str:
    return transcript(turns) if (turns := messages(cell)) else cell


def _escape_turn_starts(text: str, roles: frozenset[str]) -> str:
    has_colon = ":" in text or "\uff1a" in text
    return _compile_turn_start(roles).sub(r"\g<0>\\", text) if has_colon else text


@lru_cache(maxsize=256)
def _compile_turn_start(roles: frozenset[str]) -> re.Pattern[str]:
    """Match the line break before a role label. `Model:` and `Tool:` also start ordinary lines,
    so roles that the chat lacks count only in lowercase."""
    any_case = "|".join(map(re.escape, sorted({*USER_ROLES, "assistant", *roles} - {""})))
    lowercase = "|".join((*_ROLES, *_OTHER_SPEAKERS))
    padding = r"[\\ \t\xa0\xad\u2000-\u200f\u202a-\u202f\u2060-\u2069\u3000\ufeff]*+"
    label = rf"(?:(?i:{any_case})|{lowercase})(?: \([^\n]{{0,200}}?\))?"
    return re.compile(rf"[{_LINE_BREAKS}](?={padding}{label}{padding}[:\uff1a](?!\S))")


def _clean_text(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _is_plain_message(item: object) -> bool:
    """Most chats hold only these, and need no parser."""
    return (
        isinstance(item, dict)
        and len(item) == 2
        and isinstance(item.get("content"), str)
        and item.get("role") in ("user", "assistant", "system")
    )


def _is_chat(items: list[object]) -> bool:
    """Whether every item can be rendered, and at least one can only be part of a chat."""
    has_chat = False
    for item in items:
        if not isinstance(item, dict):
            return False
        if (role := _get_role(item)) is None:
            if not (kind := get_type(item)):
                return False
            has_chat = has_chat or _is_content_item(kind, item)
        elif role in _ROLES:
            has_chat = has_chat or _is_message(item)
        elif isinstance(content := item.get("content", item.get("value")), str) or (
            isinstance(content, list) and all(isinstance(part, dict) for part in content)
        ):
            has_chat = True
        elif content is not None:
            return False
    return has_chat


def _is_message(item: Fields) -> bool:
    """A struct column drops a null `content`, but a list of people also has the key `role`."""
    has_content = any(key in item for key in (*_CONTENT_KEYS, *_PAYLOAD_KEYS, *_THINKING_KEYS))
    return has_content or (
        item.get("role") == "assistant"
        and not chat_parts.select_content_fields(item, ("role", "type"))
    )


def _is_content_item(kind: str, item: Fields) -> bool:
    if kind in chat_parts.TEXT_TYPES:
        return "text" in item and set(item) <= {"type", "text", "annotations", "citations"}
    is_tool_item = _CALL_TYPE.fullmatch(kind) or _RESULT_TYPE.fullmatch(kind)
    return bool(is_tool_item) and any(key in item for key in (*_ARGUMENT_KEYS, *_CALL_ID_KEYS))


def _get_role(item: Fields) -> str | None:
    role = item.get("from") if item.get("role") is None else item["role"]
    return role if isinstance(role, str) else None


def _as_list(value: object) -> list[object]:
    if isinstance(value, list):
        return value
    return [] if is_unset(value) else [value]


def _list_calls(value: object) -> list[object]:
    """Some data sets store a message's calls as JSON text."""
    decoded = decode_cell(value) if isinstance(value, str) else None
    return _as_list(value if decoded is None else decoded)


def _quote_name(name: object) -> str:
    if is_unset(name):
        return ""
    is_safe = isinstance(name, str) and not _UNSAFE_NAME.search(name)
    return str(name) if is_safe else dump_json(name)


def _render_arguments(arguments: object) -> str:
    """OpenAI encodes the arguments as a JSON string, and Anthropic and TRL as an object."""
    if isinstance(arguments, str):
        with suppress(ValueError):
            if isinstance(decoded := parse_json(arguments), dict):
                arguments = decoded
    return dump_json({} if arguments in (None, "") else arguments)


def _render_result(content: object) -> list[str]:
    """A tool may return any JSON value. Only a list of typed objects is a list of parts."""
    parts = content if isinstance(content, list) else [content]
    if isinstance(content, str | None) or (
        parts and all(isinstance(part, dict) and _is_part(part) for part in parts)
    ):
        return chat_parts.render_content(content)
    return [dump_json(content)]


def _is_part(part: Fields) -> bool:
    kind = get_type(part)
    return (
        kind in (*chat_parts.TEXT_TYPES, *chat_parts.MEDIA_TYPES, "computer_screenshot")
        or kind.endswith("_result")
        or set(part) == {"text"}
    )
