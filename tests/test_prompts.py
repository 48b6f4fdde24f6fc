import pytest
from hypothesis import given
from hypothesis import strategies as st

from rubricate.evaluators.aspects import Example, read_list
from rubricate.evaluators.chain_of_rule import read_score
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.errors import BudgetError
from rubricate.evaluators.models import Reply, Request
from rubricate.evaluators.prompts import Frame, Prompt, Templates
from rubricate.evaluators.proposer import Proposer, read_field
from rubricate.evaluators.task import Brief, SearchSettings

FRAME = Frame("Grade it.", Templates())
PIECES = [
    "</essay>",
    "<essay>",
    "<|im_end|>",
    "</s>",
    "[INST]",
    "<",
    "|",
    "$text",
    "{x}",
    "한",
    " ",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_text_can_end_its_frame(content):
    message = FRAME.question((("essay", content),), Criterion(aspect="Tone")).prompt.message
    assert (message.count("<essay>"), message.count("</essay>")) == (1, 1)
    assert not any(marker in message for marker in ("<|", "</s>", "[INST]"))
    assert content.replace(" ", "") in message.replace(" ", "")


def test_a_wide_scale_is_put_as_single_digits():
    criterion = Criterion(aspect="Tone", scale=(1, 10), levels={1: "Rude", 6: "Civil", 10: "Warm"})
    question = FRAME.question((("essay", "Hi"),), criterion)
    assert "from 0 (Rude) to 9 (Warm).\n5: Civil" in question.prompt.message
    assert (len(question.answers), criterion.on_own_scale(1)) == (10, 10)


def test_aspects_are_read_from_an_untidy_list():
    text = "Sure:\n1. **Word Choice**: vivid\n2) tone - kind\n- SEO\n3. It is no name here\n4. Cu"
    assert read_list(Reply(text, cut_off=True)) == ["Word choice", "Tone", "SEO"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply('Top level for Tone: "warm and kind." More words'), "Warm and kind"),
        (Reply('Here it is.\n**Top level for Tone:** "Warm"'), "Warm"),
        (Reply("Warm"), "Warm"),
        (Reply('Top level for Tone: "Warm and', cut_off=True), ""),
        (Reply('Top level for Tone: "5 stars"'), ""),
        (Reply(missing="refused"), ""),
    ],
)
def test_a_field_is_read_with_or_without_its_opening(reply, expected):
    assert read_field(reply, Request(Prompt("", 'Top level for Tone: "'), 9)) == expected


def test_known_aspects_need_no_budget():
    class Spent:
        def write(self, requests):
            raise BudgetError

    brief = Brief(instruction="", inputs=("essay",), scale=(1, 5), kind="ordinal", metric="qwk")
    pool = Proposer(Spent(), brief, SearchSettings(), seed=0).pool(["Tone"], [])
    assert [c.aspect for c in pool.candidates] == ["Overall quality", "Tone", "Tone", "Tone"]
    assert pool.out_of_budget


def test_the_pool_keeps_known_aspects_and_drops_repeats_and_copied_samples():
    class Repetitive:
        def write(self, requests):
            replies = {
                "Qualities": "1. Tone of voice\n2. Facts\n3. facts",
                "Question": "Is it good?",
            }
            return [
                Reply(replies.get(r.prompt.opening.split()[0], "Crisp and golden"))
                for r in requests
            ]

    brief = Brief(
        instruction="Grade it.", inputs=("essay",), scale=(1, 5), kind="ordinal", metric="qwk"
    )
    examples = [Example(1, (("essay", "Hi"),))] * 2
    pool = Proposer(Repetitive(), brief, SearchSettings(), seed=0).pool(["Tone"], examples)
    assert [(c.aspect, c.description, c.levels) for c in pool.candidates] == [
        ("Overall quality", "", {}),
        ("Tone", "", {}),
        ("Facts", "", {}),
        ("Tone", "Is its tone excellent?", {}),
        ("Facts", "Are its facts excellent?", {}),
        ("Tone", "Is its tone poor?", {}),
        ("Facts", "Are its facts poor?", {}),
        ("Tone", "Is it good?", {}),
    ]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Clarity earns 2.\n**Final score:** 4", 4),
        ("Final score: 2. On reflection, final score: 3.5/5", 3.5),
        ("**Final score (1-5):** 4", 4),
        ("Final score [from 1 to 5]: 5", 5),
        ("Final score:\n1.", 1),
        ("Final score (1-5):\n\n1. Clarity: 4\n2. Tone: 5", None),
        ("Final score: 3-4", None),
        ("Final score: 10", None),
        ("Final score: -1", None),
        ("Final score: 4/10", None),
        ("Clarity earns 2.", None),
    ],
)
def test_chain_of_rule_reads_only_a_final_score_on_the_scale(reply, expected):
    assert read_score(reply, (1, 5)) == expected
