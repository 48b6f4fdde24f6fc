"""The explanation around an answer neither replaces it nor makes it unreadable."""

import math

import pytest

from rubricate.evaluators.answers import parse_choice
from rubricate.evaluators.chain_of_rule import read_score
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.incumbent import read_unit_score
from rubricate.evaluators.models import Reply
from rubricate.evaluators.prompts import Frame, Templates

FRAME = Frame("Rate it.", Templates())
SCALE = FRAME.question((("text", "Hi"),), Criterion(aspect="Clarity"))
YES_NO = FRAME.question(
    (("text", "Hi"),), Criterion(aspect="Tone", kind="yes_no", description="Is it polite?")
)


def read_answer(reply, expected, cut_off=False):
    question = YES_NO if expected in ("Yes", "No") else SCALE
    answer = parse_choice(reply, question, cut_off)
    return answer and question.answers[int(answer.value)]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("4\n\nThe final answer is 2, which is correct.", "4"),
        ("4\n\nThe correct answer is 12.", "4"),
        ("4\n\nThe result \\boxed{2} is correct.", "4"),
        ("4\n\nThe code returns `[[1, 2], [3]]` correctly.", "4"),
        ('4\n\nThe agent says "I can\'t help with that" politely.', "4"),
        ("4\n\nI can't assess the facts, but it reads well.", "4"),
        ("4\n\nIt uses a scale of 1 to 10 for pain.", "4"),
        ("4\n\nThe typo keeps it from being a 5.", "4"),
        ("4\n\nIt is clear, but (1) it is long and (2) vague.", "4"),
        ("4\u2014mostly clear", "4"),
        ("4 = Good", "4"),
        ("4 (mostly clear, 1 typo)", "4"),
        ("I would rate its clarity a 4 out of 5.", "4"),
        ("It has 2 typos. The final answer is $\\boxed{4}$.", "4"),
        ("1. The text is confusing.", "1"),
        ("Yes, of course.", "Yes"),
        ("Yes\u2014it is polite", "Yes"),
        ("No, 2 insults.", "No"),
        ("No. The correct answer is yes.", "No"),
        ("Tone: 4", None),
        ("The response's final answer is 3, which is wrong.", None),
        ("The reviewer gave it a rating of 2.", None),
        ("2\nFinal answer: 4", None),
        ("4. Wait, the answer is 3, since it is vague.", None),
        ("4 (on a 1-10 basis)", None),
        ("4\n\nI used a scale of 1 to 10.", None),
        ("3\u20144", None),
        ("2 with errors, 3 without", None),
        ("3. I'm going with a 4.", None),
        ("3\n\nActual score: 4", None),
        ("4 (where 7 is best)", None),
        ("The text is graded on a 10-point scale.\nScore: 4", None),
    ],
)
def test_finished_reply(reply, expected):
    assert read_answer(reply, expected) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("4\n\nThe text is clear. However, 2", "4"),
        ("4 (The text is clear and well organised, with only", "4"),
        ("4\n\nFinal score: 4", "4"),
        ('{"score":4,"reasoning":"The final answer is 2', "4"),
        ("1 - The text is confusing and has no", "1"),
        ("Yes, because there is no", "Yes"),
        ("Yes\nAnswer Yes or No. Is it", "Yes"),
        ("4. Actually, 3", None),
        ("3\n\nFinal score: 4", None),
        ("1. The text is confusing and", None),
    ],
)
def test_truncated_reply(reply, expected):
    assert read_answer(reply, expected, cut_off=True) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("The final answer is 5, which is correct.\n\nScore: 8", 0.8),
        ("It gets\n$$\\boxed{3}$$\nwhich is right.\n\nScore: 8", 0.8),
        ("The code returns [[1, 2]].\nRating: [[8]]", 0.8),
        ('{"result": 3, "score": 8}', 0.8),
        ("It explains the pH scale from 0 to 14.\n\nScore: 8", 0.8),
        ("Score: 8\n\nMore detail would raise it to a 9.", 0.8),
        ("The final answer is 5, which is wrong.", math.nan),
        ("Score: 8 for A and 6 for B", math.nan),
    ],
)
def test_incumbent_reply(reply, expected):
    assert read_unit_score(Reply(reply), (0, 10)) == pytest.approx(expected, nan_ok=True)


def test_verdict_with_a_dotless_i_is_missing():
    assert math.isnan(read_unit_score(Reply("fa\u0131l"), (0, 1)))


@pytest.mark.parametrize(
    "reply",
    [
        "It cites the 10-point scale. Final score: 4",
        "Final score: 4 (rounded from 3.67)",
        "Final score: 4. A fix would make it a 5.",
        'The 5" screen is fine. Final score: 4. The 6" one is not.',
    ],
)
def test_chain_of_rule_reply(reply):
    assert read_score(reply, (1, 5)) == 4
