"""A/B prompts: the judge sees both texts of a pair, once in each order."""

import numpy as np

from rubricate.evaluators.audit.inspection import Inspection
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.matrix import score_matrix
from rubricate.evaluators.metrics import Floats, Integers
from rubricate.evaluators.prompts import Frame, Templates, Text

_TEMPLATES = Templates(scale="$description Answer with one digit.", scale_opening="The better one:")


def _together(first: Text, second: Text) -> Text:
    """What the two have in common is shown once."""
    shared = tuple(cell for cell in first[:-1] if cell in second)
    own = [
        (f"{name} {number}", content)
        for number, text in enumerate((first, second), 1)
        for name, content in text
        if (name, content) not in shared
    ]
    return *shared, *own


def first_picks(inspection: Inspection, instruction: str, firsts: Integers) -> Floats:
    """The probability that the text shown first is picked: pairs by orders by questions.

    The questions are the whole rubric, each criterion, and last, no rubric.
    """
    subject, name = inspection.subject, inspection.sample.brief.inputs[-1]
    guides = [f"Judge by this:\n{subject.wording(part)}\n" for part in inspection.parts]
    questions = [
        Criterion(
            aspect="Choice", scale=(1, 2), description=f"{guide}Which {name} is better, 1 or 2?"
        )
        for guide in (*guides, "")
    ]
    pairs = [(inspection.texts[row], inspection.texts[row + 1]) for row in firsts]
    texts = [_together(*order) for pair in pairs for order in (pair, pair[::-1])]
    judgments = inspection.cast.judge.judge(Frame(instruction, _TEMPLATES), texts, questions)
    return np.asarray(
        1 - score_matrix(judgments, "expected").reshape(len(firsts), 2, len(questions))
    )
