"""Parsing Markdown or plain text into a tree of headings, labels, items, text and tables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

from rubricate.evaluators.interchange.importing.drafts import RubricDraft, SourceError
from rubricate.evaluators.interchange.importing.levels import parse_level
from rubricate.evaluators.interchange.importing.variables import LITERAL_BRACE

# The disabled rules would hide text: tags, link targets, `[name]: text` and indented lines.
_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable("table")
    .disable(["code", "reference", "link", "image", "autolink"])
)
_HIDDEN_TEXT = re.compile(
    r"\A---\n(?:[\w-]+:.*\n)(?:.+\n)*?---$|<!--[\s\S]*?(?:-->|\Z)|~~[^~\n]+~~", re.M
)
_NUMBERED = re.compile(r"(\d{1,9})[.)]\s+(.+)")
_STARTS_ENTRY = re.compile(
    r"\*\*[^*]+(?::\*\*|\*\*\s*(?:[:(\u2013\u2014-]|$))|#{2,}\w|\[[^\[\]]+\](?:$|:)|</?\w+>$"
    r"|\$?\{+[^{}]+\}+$|[A-Z][\w'/ -]{0,40}(?:\([^()]*\)\s*(?:$|[-\u2013\u2014:])|:(?:\s|$))"
)
_DASHED_ENTRY = re.compile(r"[A-Z][\w'/-]*(?: [\w'/&-]+){0,2} [-\u2013\u2014] ")


@dataclass
class Node:
    """A label is a line that introduces what follows it: bold, or ending in a colon."""

    kind: Literal["root", "heading", "label", "item", "text", "table"]
    line: int
    source: str = ""
    # The level of a heading, or the indentation of anything else.
    depth: int = 0
    # The number of an item of an ordered list.
    number: int | None = None
    text: str = ""
    bold_prefix: str = ""
    # A one-line criterion such as `Warmth (1-5): text`, which owns only lists and details.
    is_entry: bool = False
    # A line that continues a criterion: a level, `Weight: 2` or `Description: text`.
    is_detail: bool = False
    rows: list[list[str]] = field(default_factory=list)
    children: list["Node"] = field(default_factory=list)

    @property
    def location(self) -> str:
        return f"line {self.line}"

    @property
    def full_text(self) -> str:
        cells = (cell for row in self.rows for cell in row)
        parts = [self.text, *cells, *(child.full_text for child in self.children)]
        return " ".join(filter(None, parts))


def _render_inline(source: str) -> tuple[str, str]:
    """The text without inline markup, and the part of it that is bold from the start."""
    source = re.sub(r"(?<!\\)<br\s*/?>", " ", source)
    source = re.sub(r"\\.", lambda match: LITERAL_BRACE if match[0] == r"\{" else match[0], source)
    text, bold_prefix, starts_bold = "", "", False
    for token in _PARSER.parseInline(source)[0].children or ():
        if token.type == "strong_open" and not text:
            starts_bold = True
        elif token.type == "strong_close" and starts_bold:
            bold_prefix, starts_bold = text, False
        text += token.content
    return " ".join(text.split()), " ".join(bold_prefix.split())


def _get_indent(line: str) -> int:
    return len(line) - len(line.lstrip(" >"))


def _read_table(tokens: Iterator[Token], lines: list[str], start: int) -> Node:
    table = Node("table", start + 1, depth=_get_indent(lines[start]))
    for token in tokens:
        if token.type == "table_close":
            break
        if token.type == "tr_open" and token.map:
            if "|" not in lines[token.map[0]]:
                raise SourceError(
                    f"line {token.map[0] + 1}",
                    "this is not a table row. Add a blank line before it.",
                )
            # The parser drops the cells that a row has beyond the header's.
            cell_count = len(re.split(r"(?<!\\)\|", lines[token.map[0]].strip(" >").strip("|")))
            if table.rows and cell_count > len(table.rows[0]):
                raise SourceError(
                    f"line {token.map[0] + 1}",
                    f"the row has {cell_count} cells and the header has {len(table.rows[0])}. "
                    "Escape a `|` in a cell as `\\|`.",
                )
            table.rows.append([])
        elif token.type == "inline":
            table.rows[-1].append(_render_inline(token.content)[0])
    return table


def _split_paragraph(token: Token, lines: list[str], start: int, item: Token | None) -> list[Node]:
    """Join wrapped lines, but keep apart those that plain text uses as entries of their own."""
    nodes: list[Node] = []
    for index, source in enumerate(map(str.strip, token.content.split("\n")), start):
        node = Node("text", index + 1, source, _get_indent(lines[index]))
        if item and not nodes:
            node.kind, node.number = "item", int(item.info) if item.info else None
            node.source = re.sub(r"^\[[ xX]\]\s+", "", source)
        elif numbered := _NUMBERED.fullmatch(source):
            node.kind, node.number, node.source = "item", int(numbered[1]), numbered[2]
        elif nodes and not (_starts_entry(source) or _ends_entry(nodes[-1], source)):
            nodes[-1].source += f" {source}"
            continue
        nodes.append(node)
    return nodes


def _starts_entry(source: str) -> bool:
    level = parse_level(source.replace("*", ""))
    return bool(_STARTS_ENTRY.match(source) or (level and level.text))


def _ends_entry(previous: Node, source: str) -> bool:
    is_complete = re.search(r"[:}\]]$|^</?\w+>$|^\*\*[^*]+\*\*$", previous.source)
    if re.search(r"[\d%]\**$", previous.source) and source[:1].isupper():
        return True
    if _DASHED_ENTRY.match(previous.source) and _DASHED_ENTRY.match(source):
        return True
    return bool(is_complete) or (previous.source.endswith("?") and source.endswith("?"))


def _read_blocks(text: str, rubric: RubricDraft) -> list[Node]:
    lines, nodes = text.split("\n"), list[Node]()
    unread = {index for index, line in enumerate(lines) if re.search(r"[^\W\d_]", line)}
    tokens = iter(_PARSER.parse(text))
    item: Token | None = None
    for token in tokens:
        start, end = token.map or (0, 0)
        if token.type == "list_item_open":
            item = token
            continue
        if token.type == "heading_open":
            nodes.append(Node("heading", start + 1, next(tokens).content, int(token.tag[1])))
        elif token.type == "paragraph_open":
            nodes += _split_paragraph(next(tokens), lines, start, item)
        elif token.type == "table_open":
            nodes.append(_read_table(tokens, lines, start))
        elif token.type == "fence":
            rubric.omit(f"line {start + 1}", "a code block", token.content)
        else:
            continue
        item = None
        unread.difference_update(range(start, end))
    if unread:
        raise SourceError(f"line {min(unread) + 1}", "the text is nested too deeply. Flatten it.")
    return nodes


def parse_nodes(text: str, rubric: RubricDraft) -> list[Node]:
    """The nodes in document order, not yet nested."""

    def omit_hidden_text(match: re.Match[str]) -> str:
        line = match.string.count("\n", 0, match.start()) + 1
        subject = {"-": "the front matter", "<": "a comment", "~": "struck-out text"}[match[0][0]]
        rubric.omit(f"line {line}", subject, match[0])
        return "\n" * match[0].count("\n")

    text = "\n".join(text.replace("\xa0", " ").expandtabs(4).splitlines())
    text = re.sub(r"(?m)^( *)[\u2022\u25e6\u25aa\u25cf\u2013] ", r"\1- ", text)
    nodes = _read_blocks(_HIDDEN_TEXT.sub(omit_hidden_text, text), rubric)
    for node in nodes:
        if re.match(r"<(?:table|tr|td|ul|ol|li)\b|\|.*\|.*\|", node.source, re.IGNORECASE):
            raise SourceError(
                node.location,
                "this is HTML, or a table without a `|---|---|` row under its header. "
                "Write it as a Markdown table or list.",
            )
        if node.kind == "text" and (match := re.match(r"(#{2,6})(\w.*)", node.source)):
            node.kind, node.depth, node.source = "heading", len(match[1]), match[2]
        node.text, node.bold_prefix = _render_inline(node.source)
        is_bold = node.text == node.bold_prefix
        if node.kind == "text" and (is_bold or node.text.endswith(":")):
            node.kind = "label"
    return [node for node in nodes if node.rows or re.search(r"\w", node.text)]


def _can_contain(parent: Node, child: Node) -> bool:
    if parent.kind == "heading":
        return child.kind != "heading" or child.depth > parent.depth
    if child.kind == "heading" or parent.kind in ("text", "table"):
        return False
    if parent.kind == "item" or child.depth != parent.depth:
        return child.depth > parent.depth
    if parent.is_entry:
        return child.kind in ("item", "table") or child.is_detail
    if child.kind == "label" and not (child.is_entry or child.is_detail):
        if parent.bold_prefix:
            return not child.bold_prefix
        return bool(child.bold_prefix) and all(c.kind == "label" for c in parent.children)
    # Text after a label's list is no longer part of the label.
    is_text = child.kind == "text" or child.is_entry
    return not (is_text and parent.children and parent.children[-1].kind == "item")


def nest_nodes(nodes: list[Node]) -> Node:
    stack = [Node("root", 1)]
    for node in nodes:
        while stack[1:] and not _can_contain(stack[-1], node):
            stack.pop()
        stack[-1].children.append(node)
        stack.append(node)
    return stack[0]
