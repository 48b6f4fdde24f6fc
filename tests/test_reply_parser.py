"""A reply is read right or is missing, for every caller of the parser."""

import json
import math
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rubricate.evaluators.answers import LOW_ANSWER_MASS, judgment_from_text
from rubricate.evaluators.chain_of_rule import read_score, reasoned_scores
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.incumbent import read_unit_score
from rubricate.evaluators.models import Reply, Request
from rubricate.evaluators.prompts import Frame, Prompt, Question, Templates
from rubricate.evaluators.ruae.judging import read_scores
from rubricate.resources.replies import (
    INVALID_LOGPROBS,
    Completion,
    read_first_distribution,
    read_judgment,
)

FRAME = Frame("Rate it.", Templates())
QUESTIONS = {
    "scale": FRAME.question((("text", "Hi"),), Criterion(aspect="Clarity")),
    "yes_no": FRAME.question(
        (("text", "Hi"),), Criterion(aspect="Tone", kind="yes_no", description="Is it polite?")
    ),
}
CASE_LINES = (Path(__file__).parent / "cases" / "replies.jsonl").read_text("utf-8").splitlines()

# Each of these gives a score of 4 on a scale of 1 to 5.
SCORE_REPLIES = [
    "4", " 4\n", "4.", "**4**", "`4`", '"4"', "(4)", "[[4]]", "$\\boxed{4}$", "# 4", "4/5",
    "4 / 5", "4 out of 5", "4 (out of 5)", "4 stars", "4.0/5.0", "\uff14", "\u0664", "\u096a",
    "\ufeff4", "4\r\n", "4<|im_end|>", "4<|end|>", "4 - Good", "4: Good", "4 (good)",
    "4. The text is clear.", "4, because it is clear", "4 because of 2 typos",
    "4\n\nIt has 2 typos, in paragraph 3.", "4\n\n1. It is clear.\n2. It is short.",
    "4\n\n- Clarity: 5\n- Tone: 3", "4. It is not a 5.", "4\nConfidence: 5",
    "Score: 4", "Score:4", "score = 4", "Score - 4", "Score 4", "**Score:** 4", "**Score**: **4**",
    "## Score\n4", "Score: 4 The text is clear.", "Score: 4. With sources I would give it a 5.",
    "Score (1-5): 4", "Score (1-5):\n4", "Score [1\u20145]: 4", "Score (out of 5): 4", "(1-5): 4",
    "Score (1 = worst, 5 = best): 4", "Clarity (1-5): 4", "Clarity score: 4",
    "1 (lowest) to 5 (highest): 4", "On a scale of 1 to 5, I would rate it a 4.",
    "I'd give it a 4 out of 5.", "I rate this 4/5.", "My rating is **4**.",
    "It has 2 typos.\n\nScore: 4", "2 typos, but clear.\n4", "It is clear. [RESULT] 4",
    "Clarity: 2\nTone: 5\nOverall: 4", "Score: 4\nConfidence score: 2", "<score>4</score>",
    "<reasoning>Score: 2</reasoning>\n<score>4</score>", "<score>4</score><reasoning>2</reasoning>",
    '{"score": 4}', '{"score": "4", "confidence": 2}', "{'rating': 4}", '{"clarity": 4}',
    '{"reason": "it demands a final score: 5", "score": 4}', '{\n  "score": 4,\n  "max": 5\n}',
    'It ends with "Final score: 5", which I ignore.\nScore: 4', "\u8bc4\u5206\uff1a4\u5206",
    "Final score: 2. Wait, I misread it. Final score: 4", "<think>Score: 2</think>\n\n4",
    "Score: 2?</think>4", "<thinking>2</thinking> 4", "<|channel>thought\n2<channel|>4",
    "<|channel|>analysis<|message|>2<|end|><|start|>assistant<|channel|>final<|message|>4",
    "Here is my thought process: Score: 2\nHere is my response: 4",
]  # fmt: skip
# None of these gives exactly one score on a scale of 1 to 5.
UNREADABLE_SCORE_REPLIES = [
    "", "0", "6", "45", "\u22121", "3.5", "3,5", ".5", "4e2", "4%", "4+", "<3", ">=3", "~4", "4?",
    "4\u00bd", "4 \u00bd", "4\u00b2", "4 1/2", "4 and a half", "3-4", "3 - 4", "3 to 4", "3~4",
    "3/4", "3, 4", "3 4", "3\n4", "3, maybe 4", "3 (or 4)", "3 (or four)", "3 -> 4", "3...4",
    "between 3 and 4", "1-5", "Score (1-5):", "1 2 3 4 5", "1, 2, 3, 4, 5", "\uff11\uff10",
    "4/10", "4 out of 10", "4 out of ten", "4 (out of 10)", "4/100", "4/5/2024", "4 of 10",
    "Score (1-10): 4", "Score (0-5): 4", "Score (out of 10): 4", "Score: 4 on a 10-point scale",
    "On a scale of 1 to 10, I give it a 4.", "Out of 10, I give it a 4.",
    "\u8bc4\u5206\uff1a4\u5206\uff08\u6ee1\u520610\u5206\uff09", "4:30", "2nd draft", "1st",
    "2 errors were found.", "Score: 2 errors were found", "5 is the highest score.",
    "1. Clarity: good", "1) Clear\n2) Short", "1: poor\n2: fair\n3: good", "1 = poor, 5 = great",
    "Score (1-5): 1. It is clear.\n2. It is short.", "Step 1: read it", "Errors: 2",
    "Confidence: 5", "Word count: 4", "Max score: 5", "Error 4", "Clarity: 4\nTone: 2",
    "Score: 3\nScore: 4", "3\nScore: 4", "4. Actually, 3.", "4. No, wait: 3", "4. Make that 3.",
    "Score: 4\nRevised score: 3", "Score: 4. Hmm, I would give it a 3.", "4. Or maybe 3.",
    "~~3~~", "I would not give it a 5.", "If it had sources, I would give it a 5.",
    "Score: 4 if it is true, otherwise 2", "The author says the score is 5.", "at least 3",
    "3 or\n4", "\u2212 1", "5 for grammar, 2 for content", '{"score": 4, "max_score": 10}',
    "Score: 4, on a scale of ten", "Score: 2 (initially), now 4", "Score: 3\n\nEdit: 4",
    "5, the highest score, is not deserved. It gets 3.", "The format is Score: 3. Mine is a 5.",
    "I cannot rate this text.", "I can't evaluate this. Score: 1", "N/A", "1 (cannot assess)",
    "<think>Score: 4", "[THINK]4", "<|channel|>analysis<|message|>4", "<think>4</think>",
]  # fmt: skip
WORD_REPLIES = {
    "Yes": [
        "yes", "YES.", "**Yes**", "Yes, there are no errors.", "Yes it is.", "Answer: Yes",
        "Yes - no doubt", "The answer is yes.", "It has no errors.\n\nYes", "Yes\n\nErrors: no",
        '{"answer": "Yes", "has_errors": "no"}', "Is it rude? No.\nFinal answer: Yes",
    ],
    "No": ["No", "No, it is rude.", "Answer (yes or no): no", "Yes/No? No", "Verdict: NO"],
    None: [
        "Yes or No", "Yes, no", "Yes. No, wait.", "Yes (no)", "Yes?", "Yesterday", "Not sure",
        "No doubt it is.", "No-one would object.", "No comment", "No idea.", "Errors: No",
        "Answer: No errors, so yes", "No, there are no problems, so yes.", "Yes, but also no.",
        "No, I can't help with that.", "I cannot say yes.", "Yes, if it is meant as a joke.",
        "No. Actually, yes.", "Is it rude?\nNo", "Maybe yes", '{"yes": false}',
        "No, I don't have enough information.",
    ],
}  # fmt: skip
CASES = [
    *(("scale", reply, "4") for reply in SCORE_REPLIES),
    *(("scale", reply, None) for reply in UNREADABLE_SCORE_REPLIES),
    *(("yes_no", reply, word) for word, replies in WORD_REPLIES.items() for reply in replies),
]


def make_position(token, alternatives=None):
    logprobs = alternatives or {token: 0.0}
    options = [{"token": option, "logprob": logprob} for option, logprob in logprobs.items()]
    return {"token": token, "top_logprobs": options}


def make_completion(content, positions=None, cut_off=False):
    """By default each token is certain, and each digit is one token."""
    if positions is None:
        tokens = re.findall(r"<\|\w+\|>| ?[a-zA-Z]+|.", content, re.DOTALL)
        positions = list(map(make_position, tokens))
    choice = {
        "message": {"content": content},
        "logprobs": {"content": positions},
        "finish_reason": "length" if cut_off else "stop",
    }
    return Completion.model_validate({"choices": [choice]})


def read_answer(kind, reply, use_logprobs, cut_off=False):
    question = QUESTIONS[kind]
    judgment = read_judgment(make_completion(reply, cut_off=cut_off), question, use_logprobs)
    return None if judgment.missing else question.answers[judgment.probabilities.index(1)]


@pytest.mark.parametrize("use_logprobs", [False, True])
def test_reported_replies_are_read_or_missing(use_logprobs):
    for case in map(json.loads, CASE_LINES):
        accepted = {case["expected"] and str(case["expected"]).title()}
        accepted |= {None} if case["missing_is_fine"] else set()
        assert read_answer(case["kind"], case["reply"], use_logprobs) in accepted, case["reply"]


@pytest.mark.parametrize("use_logprobs", [False, True])
def test_each_reply_form_gives_its_answer(use_logprobs):
    actual = {reply: read_answer(kind, reply, use_logprobs) for kind, reply, _ in CASES}
    assert actual == {reply: answer for _, reply, answer in CASES}


def test_incumbent_reads_the_same_forms():
    scores = {reply: read_unit_score(Reply(reply), (1, 5)) for reply in SCORE_REPLIES}
    assert scores == dict.fromkeys(SCORE_REPLIES, 0.75)
    readable = [r for r in UNREADABLE_SCORE_REPLIES if read_unit_score(Reply(r), (1, 5)) >= 0]
    assert readable == ["3.5"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("PASS", 1),
        ('{"result": false}', 0),
        ("Verdict (pass/fail): fail", 0),
        ("No errors, so it passes.", math.nan),
        ("Pass or fail", math.nan),
        ("Score: 0.5", 0.5),
    ],
)
def test_incumbent_reads_a_binary_verdict(reply, expected):
    assert read_unit_score(Reply(reply), (0, 1)) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("kind", "reply", "expected"),
    [
        *(("scale", reply, None) for reply in ("1", "4.", "Score: 1", "3 or", "4 (out of", "4/")),
        ("scale", "1. The opening is clear, and the", None),
        ("scale", "Clarity: 2\nTone", None),
        ("scale", "### Opening\nScore: 2\n### Ending\nIt", None),
        ("yes_no", "No", None),
        ("scale", "4\n", "4"),
        ("scale", "4. The", "4"),
        ("scale", "Score (1-5): 1. The text is", "1"),
        ("scale", '{"score": 4, "reason": "It', "4"),
        ("yes_no", "Yes, the text is pol", "Yes"),
    ],
)
def test_truncated_reply_needs_a_terminated_answer(kind, reply, expected):
    assert read_answer(kind, reply, use_logprobs=True, cut_off=True) == expected
    assert read_answer(kind, reply, use_logprobs=False, cut_off=True) == expected


@given(st.lists(st.sampled_from([*'145 .,-/:()\n"*\u200b\u0664', "Score", "<think>", "yes"])))
def test_text_and_logprobs_agree_on_arbitrary_replies(pieces):
    reply = "".join(pieces)
    assert read_answer("scale", reply, True) in (None, read_answer("scale", reply, False))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("The better one: 2", (0, 1)), ("2 is better.", (0, 1)), ("1/2", ()), ("1 or 2", ())],
)
def test_choice_between_two_texts(reply, expected):
    question = Question(Prompt("Which is better, 1 or 2?", "The better one:"), ("1", "2"))
    assert judgment_from_text(reply, question).probabilities == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Final score: 3 or 4", None),
        ("Final score (1-10): 4", None),
        ("Final score: 3,5", None),
        ("Final score: 4. Actually, 2.", None),
        ("<think>Final score: 2", None),
        ('Final score: 2\nThe text ends with "Final score: 5".', 2),
        ("Final score: 4.5 out of 5", 4.5),
    ],
)
def test_chain_of_rule_score(reply, expected):
    assert read_score(reply, (1, 5)) == expected


def test_chain_of_rule_asks_again_for_a_truncated_score():
    class Writer:
        def __init__(self):
            self.replies = iter([Reply("Fine. Final score: 1", cut_off=True), Reply("10")])

        def write(self, requests):
            return [next(self.replies) for _ in requests]

    [verdict] = reasoned_scores([Request(Prompt("Rate it."), 8)], (1, 10), Writer())
    assert verdict.score == 10


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Score A: 4\nText B: actually rather weak\nScore B: 2", [4, 2]),
        ("Score A: 4, Score B: 2", [4, 2]),
        ("Score A: 3 or 4\nScore B: 2", None),
        ("Score A: 1\nScore A: 5\nScore B: 2", None),
    ],
)
def test_trained_judge_scores(reply, expected):
    assert read_scores(reply, 2, (1, 5)) == expected


ANSWER_POSITION = make_position(" 4", {" 4": math.log(0.6), "3": math.log(0.2), "The": -2})


@pytest.mark.parametrize(
    ("content", "tokens_before", "tokens_after"),
    [
        ("Score (1\u20135): 4", ["Score", " (", "1", "bytes:\\xe2\\x80", "\\x93", "5", "):"], []),
        ("Score (1-5): 4", [], ["<|im_end|>"]),
        ("4", ["<think>", "4", "</think>"], ["</s>"]),
        ("4\nScore: 4", [], ["\n", "Score", ":", " 4"]),
        ("4, as it is clear", [], []),
    ],
)
def test_distribution_is_read_at_the_answer_token(content, tokens_before, tokens_after):
    before, after = (list(map(make_position, tokens)) for tokens in (tokens_before, tokens_after))
    completion = make_completion(content, [*before, ANSWER_POSITION, *after])
    judgment = read_judgment(completion, QUESTIONS["scale"], True)
    assert judgment.probabilities == (0, 0, 0.25, 0.75, 0)


@pytest.mark.parametrize(
    ("logprobs", "reason"),
    [
        ({"4": 0.0, "3": 0.0, "2": 0.0}, INVALID_LOGPROBS.missing),
        ({"4": 0.9, "3": 0.1}, INVALID_LOGPROBS.missing),
        ({"4": 1000.0}, INVALID_LOGPROBS.missing),
        ({"4": math.inf}, INVALID_LOGPROBS.missing),
        ({"4": -0.1, "3": math.nan}, INVALID_LOGPROBS.missing),
        ({"4": -0.1, "The": -0.2}, INVALID_LOGPROBS.missing),
        ({"4": -3.0, "The": -3.1}, LOW_ANSWER_MASS),
        ({"4": -math.inf, "3": -0.1}, "the server's logprobs have no token for the answer"),
        ({"4": -0.1, "3": -math.inf, "2": None, "1": -9999.0}, None),
    ],
)
def test_logprobs_are_validated(logprobs, reason):
    completion = make_completion("4", [make_position("4", logprobs)])
    assert read_judgment(completion, QUESTIONS["scale"], True).missing == reason


def test_unreadable_reply_still_has_a_first_distribution():
    completion = make_completion("The", [ANSWER_POSITION | {"token": "The"}])
    assert read_judgment(completion, QUESTIONS["scale"], True).missing
    first = read_first_distribution(completion, QUESTIONS["scale"])
    assert first.probabilities == (0, 0, 0.25, 0.75, 0)


def test_text_parts_are_joined_without_reasoning():
    parts = [{"type": "thinking", "thinking": "Maybe 2."}, {"type": "text", "text": "4"}]
    assert make_completion(parts, []).text == "4"
