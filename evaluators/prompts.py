"""What the judge is asked. Every prompt runs instruction, text, criterion, so that all of a
text's criteria share one prefix."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import Template
from typing import Self

from pydantic import model_validator

from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.schema import Record

# One row as the judge sees it: each input's name and content, in order.
Text = tuple[tuple[str, str], ...]

EXCERPT_CHARACTERS = 500
OPENING_LETTERS = 40
# Keys without it hold judgments whose answers were never checked for their share of the
# probability. That share is high under the default templates, and may be near 0 under others.
CUSTOM_TEMPLATES_CACHE_VERSION = 1
# Markers that common chat templates reserve. A server would read them as structure, not as text.
_CONTROL_MARKERS = re.compile(
    r"<[|\uff5c]|</?s>|<(?:start|end)_of_turn>|<[be]os>|</?think>|<turn\|>|<</?SYS>>"
    r"|\[/?(?:INST|SYSTEM_PROMPT)\]"
)


def is_empty(text: Text) -> bool:
    return not any(content for _, content in text)


def excerpt(text: Text) -> Text:
    """For a model that writes about a text. A judge always sees the whole of it."""
    return tuple(
        (name, cell if len(cell) <= EXCERPT_CHARACTERS else f"{cell[:EXCERPT_CHARACTERS]} […]")
        for name, cell in text
    )


def with_response(text: Text, response: str) -> Text:
    """The last input is the one that is judged, and the others are its context."""
    return (*text[:-1], (text[-1][0], response))


def defuse(text: str, markers: Sequence[str] = ()) -> str:
    """Put a space inside each control marker, so that it reads the same but controls nothing."""
    pattern = "|".join([_CONTROL_MARKERS.pattern, *map(re.escape, markers)])
    return re.sub(pattern, lambda found: f"{found[0][0]} {found[0][1:]}", text, flags=re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Prompt:
    """A user's message, and the words that the reply is begun with where the back end can."""

    message: str
    opening: str = ""

    @property
    def size(self) -> int:
        """In bytes. No token is shorter than one."""
        return len(self.message.encode()) + len(self.opening.encode())

    @property
    def shown(self) -> list[str]:
        """The inputs that `show_text` put into it."""
        return [
            found[2] for found in re.finditer(r"<(\w+)>\n(.*?)\n</\1>", self.message, re.DOTALL)
        ]


def opening_marks(cells: Iterable[str]) -> list[str]:
    """Hashes by which a text is known in a prompt, also as an excerpt or with more after it."""
    return [fingerprint(re.sub(r"\W+", "", cell)[:OPENING_LETTERS])[:12] for cell in cells]


@dataclass(frozen=True, slots=True)
class Question:
    """`pooled_input` also requests the judge's hidden states: those at the answer, and their mean
    over the input of this name."""

    prompt: Prompt
    answers: tuple[str, ...]
    pooled_input: str | None = None


def check_template(key: str, text: str, allowed: set[str], required: set[str]) -> None:
    template = Template(text)
    if not (template.is_valid() and required <= set(template.get_identifiers()) <= allowed):
        names = ", ".join(f"${name}" for name in sorted(allowed))
        raise ValueError(f"write {key} with {names}, and $$ for a dollar sign")


class Templates(Record):
    """The judge's prompts. `$name` marks a value; users' text is never read as a template.

    What all criteria have in common comes first, where it is computed once.
    """

    frame: str = "$instruction\n\n$text\n\n$question"
    scale: str = (
        "Answer with one digit. Rate its $aspect from $low ($lowest) to $high ($highest).$details"
    )
    scale_opening: str = "Score ($low-$high):"
    lowest: str = "lowest"
    highest: str = "highest"
    yes_no: str = "Answer Yes or No. $description"
    yes_no_opening: str = "Answer:"
    plain: str = "Answer with one digit. Give a score from $low (lowest) to $high (highest)."
    plain_opening: str = "Score ($low-$high):"

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for key, text in self:
            allowed = {"aspect", "description", "details", "low", "high", "lowest", "highest"}
            required: set[str] = set()
            if key == "frame":
                allowed, required = {"instruction", "text", "question"}, {"text", "question"}
            check_template(key, text, allowed, required)
        return self


def format_tag_name(input_name: str) -> str:
    return re.sub(r"\W+", "_", input_name)


def show_text(text: Text) -> str:
    """Each input between tags of its name, which its content cannot close."""
    tags = [format_tag_name(name) for name, _ in text]
    markers = [marker for tag in tags for marker in (f"<{tag}>", f"</{tag}>")]
    return "\n\n".join(
        f"<{tag}>\n{defuse(content, markers)}\n</{tag}>"
        for tag, (_, content) in zip(tags, text, strict=True)
    )


@dataclass(frozen=True)
class Frame:
    """All that a judge's prompt holds besides the text and the criterion."""

    instruction: str
    templates: Templates

    @cached_property
    def id(self) -> str:
        version = [] if self.templates == Templates() else [CUSTOM_TEMPLATES_CACHE_VERSION]
        return fingerprint(self.instruction, self.templates, *version)

    def ask(self, text: Text, question: str, opening: str = "") -> Prompt:
        message = Template(self.templates.frame).substitute(
            instruction=defuse(self.instruction), text=show_text(text), question=defuse(question)
        )
        return Prompt(message, defuse(opening))

    def question(self, text: Text, criterion: Criterion) -> Question:
        low, high = criterion.answers[0], criterion.answers[-1]
        # Both ends are always described: a small judge left to guess them may turn the scale over.
        levels = {low: self.templates.lowest, high: self.templates.highest} | {
            criterion.answer_for(level): meaning for level, meaning in criterion.levels.items()
        }
        between = [
            f"{answer}: {levels[answer]}" for answer in criterion.answers[1:-1] if answer in levels
        ]
        details = "".join(f"\n{line}" for line in (criterion.description, *between) if line)
        values = {
            "aspect": criterion.aspect,
            "description": criterion.description,
            "details": f"{details}\n" if details else " ",
            "low": low,
            "high": high,
            "lowest": levels[low],
            "highest": levels[high],
        }
        form = "yes_no" if criterion.is_question else criterion.kind
        question, opening = (
            Template(getattr(self.templates, key)).substitute(values)
            for key in (form, f"{form}_opening")
        )
        return Question(self.ask(text, question.rstrip(), opening), criterion.answers)
