"""Reading preference pairs: two responses to one prompt, and which of them people chose."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeVar

from rubricate.evaluators.chat import (
    ASSISTANT_ROLES,
    USER_ROLES,
    Message,
    messages,
    readable,
    transcript,
)
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.input_columns import infer_prompt_inputs
from rubricate.evaluators.prompts import Text
from rubricate.evaluators.table import Table, folded
from rubricate.evaluators.task import LABEL_FORMS, Task

T = TypeVar("T")
PROMPT, RESPONSE, TURN = "prompt", "response", "turn"
_TIES = ("tie", "draw", "both", "neither", "equal", "same")


@dataclass(frozen=True)
class Pair:
    """`first_won` is 1, 0, or a half for a tie; None where no winner is given."""

    first: Text
    second: Text
    first_won: float | None

    @property
    def prompt(self) -> list[str]:
        """What the pair is grouped by. Whole transcripts hold their prompt in their first lines."""
        if context := [cell for _, cell in self.first[:-1]]:
            return context
        responses = sorted([self.first[-1][1], self.second[-1][1]])
        return find_shared_start(*(response.splitlines() for response in responses)) or responses


def with_pair_columns(task: Task, table: Table) -> Task:
    """A task that names no labels takes the usual columns of pairs, if the table has them."""
    forms = [form for form in LABEL_FORMS[1:] if all(map(table.has, form))]
    if task.label_columns or not forms:
        return task
    return task.model_copy(update={key: key for key in forms[0]})


def read_pairs(task: Task, table: Table, response: str) -> list[Pair]:
    """One for each row. The judge sees the task's inputs, and then one response."""
    first, second = task.label_columns[:2]
    if table.column(first).name == table.column(second).name:
        raise InputError(f"Both responses are the column {first!r}. Name two columns.")
    for name in (first, second):
        if not any(table.strings(name)):
            raise InputError(f"{table.source}: column {name!r} is empty. Put its responses in it.")
    shared, firsts, seconds = zip(*_split_rows(task, table), strict=True)
    contexts = _contexts(task, table, shared)
    if response in dict(contexts[0]):
        raise InputError(f"The judge sees each answer as {response!r}. Take it out of `inputs`.")
    choices = _winners(task, table) if task.winner else [1.0] * len(firsts)
    return [
        Pair((*context, (response, a)), (*context, (response, b)), choice)
        for context, a, b, choice in zip(contexts, firsts, seconds, choices, strict=True)
    ]


def find_shared_start(first_turns: list[T], second_turns: list[T]) -> list[T]:
    """The items that both lists begin with, short of either's last."""
    both = zip(first_turns[:-1], second_turns[:-1], strict=False)
    return [item for item, _ in takewhile(lambda two: two[0] == two[1], both)]


def truncate_chat(chat: list[Message], turn_number: int) -> list[Message]:
    """The messages up to the answer to the user's message `turn_number`, counted from 1."""
    starts = [index for index, message in enumerate(chat) if message.role in USER_ROLES]
    return chat[: starts[turn_number]] if turn_number < len(starts) else chat


def split_chats(
    first: list[Message], second: list[Message]
) -> tuple[list[Message], list[Message], list[Message]]:
    """The prompt that two chats share, and the rest of each."""
    count = len(find_shared_start(first, second))
    shorter, longer = sorted((first, second), key=len)
    if shorter and shorter[-1].role in USER_ROLES and shorter == longer[: len(shorter)]:
        # One chat ends before its answer.
        count = len(shorter)
    roles = [message.role for message in first[:count]]
    if roles and roles[0] in ASSISTANT_ROLES and set(roles).isdisjoint(USER_ROLES):
        # Two completions that start with the same tool call.
        count = 0
    return first[:count], first[count:], second[count:]


def after_shared_turns(
    first: str, second: str, turn_number: int = 0, prompt: str = ""
) -> tuple[str, str, str]:
    """The turns that two conversations share, and the rest of each.

    The shared turns replace `prompt`, so they stay in the responses unless they contain it.
    """
    first_turns, second_turns = messages(first), messages(second)
    if not (first_turns and second_turns):
        return (
            "",
            transcript(first_turns) if first_turns else first,
            transcript(second_turns) if second_turns else second,
        )
    if turn_number:
        truncated = (
            truncate_chat(first_turns, turn_number),
            truncate_chat(second_turns, turn_number),
        )
        # A vote is never on a turn before the chats differ.
        if truncated[0] != truncated[1]:
            first_turns, second_turns = truncated
    shared, first_rest, second_rest = map(transcript, split_chats(first_turns, second_turns))
    if shared and not _contains_prompt(shared, prompt):
        return "", transcript(first_turns), transcript(second_turns)
    return shared, first_rest, second_rest


def _contains_prompt(shared: str, prompt: str) -> bool:
    if prompt in shared:
        return True
    texts = [message.text for message in messages(prompt)] or [prompt]
    return all(re.sub(r"\W+", "", text) in re.sub(r"\W+", "", shared) for text in texts)


def _split_rows(task: Task, table: Table) -> Iterator[tuple[str, str, str]]:
    """A column `turn`, as in MT-Bench, says which answer of the conversations was voted on."""
    row_count = len(table.rows)
    turns = table.strings(TURN) if table.has(TURN) else [""] * row_count
    # A column that counts from 0 has another meaning.
    is_one_based = "0" not in turns
    turn_numbers = [int(t) if is_one_based and re.fullmatch(r"\d{1,4}", t) else 0 for t in turns]
    shows_prompt = table.has(PROMPT) and (PROMPT in task.inputs or not (task.inputs or task.rubric))
    prompts = table.strings(PROMPT) if shows_prompt else [""] * row_count
    first, second = map(table.render_responses, task.label_columns[:2])
    return map(after_shared_turns, first, second, turn_numbers, prompts)


def _contexts(task: Task, table: Table, shared: tuple[str, ...]) -> list[Text]:
    """Shared turns take the place of a prompt column, which often holds only the first turn."""
    inputs = task.inputs
    if not inputs and not task.rubric:
        has_prompt = any(shared) or table.has(PROMPT)
        inputs = (PROMPT,) if has_prompt else infer_prompt_inputs(task, table)
    columns: dict[str, Sequence[str]] = {
        name: shared
        if name == PROMPT and any(shared) and not table.has(name)
        else [readable(cell) for cell in table.strings(name)]
        for name in inputs
    }
    unseen = any(
        turns and all(turns != cells[at] for cells in columns.values())
        for at, turns in enumerate(shared)
    )
    if unseen and (PROMPT in inputs or not task.rubric):
        cells = columns.get(PROMPT, shared)
        columns[PROMPT] = [turns or cell for turns, cell in zip(shared, cells, strict=True)]
    return [
        tuple((name, cells[at]) for name, cells in columns.items()) for at in range(len(shared))
    ]


def _winners(task: Task, table: Table) -> list[float | None]:
    first, second, winner = task.label_columns
    meanings = {"a": 1.0, "b": 0.0, folded(first): 1.0, folded(second): 0.0}
    choices: list[float | None] = []
    for index, cell in enumerate(map(folded, table.strings(winner))):
        side = cell if cell in meanings else re.sub(r"^(model|response|answer)[ _-]?", "", cell)
        if cell and side not in meanings and not cell.startswith(_TIES):
            raise InputError(
                f"{table.where(index)}: cannot tell which response {cell[:40]!r} in column "
                f"{winner!r} stands for. Write a, b or tie, or empty the cell to leave the row out."
            )
        choices.append(meanings.get(side, 0.5) if cell else None)
    return choices
