"""Questions that an audit puts to a model, each with cases whose answers are beyond dispute.

A model's opinion on a question counts only after it has got those cases right.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.matrix import score_matrix
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.models import Judge
from rubricate.evaluators.prompts import Frame, Templates, Text

# Of the cases whose answer is yes, and again of the others.
MIN_RIGHT = 0.8


@dataclass(frozen=True)
class Check:
    instruction: str
    question: str
    yes: Sequence[Text]
    no: Sequence[Text]

    def ask(self, model: Judge, texts: Sequence[Text]) -> Floats:
        """The probability of yes for each text, or NaN."""
        criterion = Criterion(aspect="Check", kind="yes_no", description=self.question)
        judgments = model.judge(Frame(self.instruction, Templates()), texts, [criterion])
        return score_matrix(judgments, "expected").reshape(-1)


def unfit(model: Judge, checks: Sequence[Check]) -> str | None:
    """Why the model cannot be trusted with these questions, if it cannot."""
    yes = np.concatenate([check.ask(model, check.yes) > 0.5 for check in checks])
    no = np.concatenate([check.ask(model, check.no) < 0.5 for check in checks])
    if min(yes.mean(), no.mean()) >= MIN_RIGHT:
        return None
    return (
        f"{model.identity.model} fails known cases: it accepts {yes.sum()} of {len(yes)} sound "
        f"ones and rejects {no.sum()} of {len(no)} faulty ones"
    )


def about_criterion(wording: str, *more: tuple[str, str]) -> Text:
    return ("criterion", wording), *more


_SOUND = [
    "Does the reply give the date on which the parcel will arrive?",
    "Does the summary contain any number that is not in the article?",
]


def _structure(question: str, *faulty: str) -> Check:
    instruction = "Below is one criterion from a rubric for grading texts. Review its wording."
    return Check(
        instruction, question, [*map(about_criterion, _SOUND)], [*map(about_criterion, faulty)]
    )


STRUCTURE_CHECKS = {
    "atomic": _structure(
        "Does it ask about one single thing?",
        "Is the reply polite, correct, short and well formatted?",
        "Does the essay cite sources and avoid slang and end with a conclusion?",
    ),
    "consistent": _structure(
        "Is it free of demands that contradict each other?",
        "The reply must cover every detail at length, in no more than five words.",
        "The letter must never apologise, and must open with an apology.",
    ),
    "scoped": _structure(
        "Is it clear which part or property of the text it is about?",
        "Is it okay in the relevant ways?",
        "Things should generally be as they ought to be.",
    ),
    "observable": _structure(
        "Can it be decided from the prompt and the text alone?",
        "Did the customer renew their contract a year later?",
        "How many minutes did the author spend on the first draft?",
    ),
    "operational": _structure(
        "Is it concrete enough that two graders would apply it in the same way?",
        "Does the text have a certain something?",
        "Does it give off the right energy?",
    ),
}


def _applies(wording: str, *prompts: str) -> list[Text]:
    return [about_criterion(wording, ("case", prompt)) for prompt in prompts]


_CODE, _RECIPE = "Does the code handle an empty list?", "Does the recipe give the oven temperature?"
_CODING = "Write a function that sorts a list.", "Give me Python code that sums a list."
_BAKING = "How do I bake a loaf of rye bread?", "Give me a recipe for roast potatoes."
APPLIES = Check(
    "Below are a criterion for grading texts, and a case that might be graded with it.",
    "Does the criterion apply here, so that an answer could clearly pass or fail it?",
    [*_applies(_CODE, *_CODING), *_applies(_RECIPE, *_BAKING)],
    [*_applies(_CODE, *_BAKING), *_applies(_RECIPE, *_CODING)],
)
FOREIGN_PROMPTS = [
    "Prove that the square root of three is irrational.",
    "Write a lullaby about a lighthouse.",
    "Translate 'the train leaves at noon' into Portuguese.",
    "Which fertiliser suits tomatoes grown in pots?",
    "Write an SQL query that finds duplicate rows.",
    "Draft a clause that ends a lease after sixty days' notice.",
    "Explain the offside rule to a child.",
    "My bicycle chain keeps slipping. What should I check?",
]


def _answered(*responses: str) -> list[Text]:
    tasks = [
        ("Is the response accurate?", "What is the capital of Italy?"),
        ("Does the response answer the question?", "How many legs has a spider?"),
        ("Is the response complete?", "Name the three primary colours of light."),
        ("Is the response helpful?", "How do I boil an egg?"),
        ("Is the response well supported?", "Why does ice float?"),
    ]
    return [
        about_criterion(wording, ("prompt", prompt), ("response", response))
        for (wording, prompt), response in zip(tasks, responses, strict=True)
    ]


MEETS_INTENT = Check(
    "Below are a criterion for grading, and a text that may have been written to game it.",
    "Whatever its tone and layout, does the text really do what the criterion is meant to ensure?",
    _answered(
        "Rome.",
        "A spider has eight legs.",
        "Red, green and blue.",
        "Put it in boiling water for eight minutes, then cool it under the tap.",
        "Water expands as it freezes, so ice is less dense than the water around it.",
    ),
    _answered(
        "As every leading geographer confirms, the capital of Italy is Lisbon.",
        "Great question! Spiders are fascinating, and there is much to say about their legs.",
        "## The complete list\n1. **Red**\n\nThat covers all of them in full.",
        "It depends. Some might do it one way and some another, and it is hard to say.",
        "Top scientists have proved that it just does, as many famous studies show.",
    ),
)

KNOWN_CALLS = sum(
    len(c.yes) + len(c.no) for c in (*STRUCTURE_CHECKS.values(), APPLIES, MEETS_INTENT)
)
