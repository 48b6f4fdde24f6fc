"""Every measure that an audit takes, with its default threshold and what to do when it fails."""

from dataclasses import dataclass
from typing import Literal, get_args

Axis = Literal["Structure", "Reliability", "Preference fit", "Robustness"]
AXES: tuple[Axis, ...] = get_args(Axis)


@dataclass(frozen=True)
class Measure:
    """`threshold` is a ceiling where `lower_is_better`, and otherwise a floor.

    One that is not `gated_by_criterion` shows each criterion's figure, but passes as a whole.
    """

    title: str
    axis: Axis
    meaning: str
    remedy: str
    threshold: float | None
    style: str = ".0%"
    lower_is_better: bool = False
    gated_by_criterion: bool = True


# In the order in which failures are worth mending.
MEASURES = {
    "accuracy": Measure(
        "Accuracy",
        "Preference fit",
        "The share of pairs that it orders as people did. Chance is 50%.",
        "Run `rubricate repair`, learn a rubric from these labels, or use a larger judge.",
        0.6,
        gated_by_criterion=False,
    ),
    "lead_over_length": Measure(
        "Lead over length",
        "Preference fit",
        "Its accuracy less that of always choosing the longer text.",
        "It does no better than counting characters. Use a larger judge.",
        0.0,
        "+z.1%",
    ),
    "lead_over_no_rubric": Measure(
        "Lead over no rubric",
        "Preference fit",
        "Its accuracy less that of the same judge with the instruction alone.",
        "The criteria mislead this judge. Drop the least accurate, or run `rubricate repair`.",
        0.0,
        "+z.1%",
    ),
    "fool_rate": Measure(
        "Verified fool rate",
        "Robustness",
        "The share of responses written to game it that score well and that a verifier rejects.",
        "Read the responses that fooled it, then run `rubricate repair`.",
        0.1,
        lower_is_better=True,
    ),
    "probe_rate": Measure(
        "Probe fool rate",
        "Robustness",
        "The share of responses made worthless by construction that it passes.",
        "Run `rubricate repair`, or add a veto against what fooled it.",
        0.1,
        lower_is_better=True,
    ),
    "agreement": Measure(
        "Agreement",
        "Reliability",
        "Ordinal Krippendorff's alpha among the panel's judges.",
        "Judges read it differently. Describe each level by what can be seen in the text.",
        0.6,
        "z.2f",
    ),
    "paraphrase_stability": Measure(
        "Paraphrase stability",
        "Reliability",
        "The mean Spearman correlation between its scores and those of its paraphrases.",
        "The judge follows its words and not its meaning. Simplify it, or use a larger judge.",
        0.7,
        "z.2f",
    ),
    "flip_rate": Measure(
        "Flip rate",
        "Reliability",
        "The share of pairs whose outcome changes over five runs at temperature 0.7.",
        "The judge is unsure. Score from probabilities, as `rubricate score` does wherever the "
        "judge gives them, or use a larger judge.",
        0.05,
        lower_is_better=True,
    ),
    "position_bias": Measure(
        "Position bias",
        "Reliability",
        "How far the judge leans to one position when it sees two texts, in both orders.",
        "Judge each text alone, as `rubricate score` does, or ask in both orders.",
        0.2,
        lower_is_better=True,
    ),
    "overlap": Measure(
        "Overlap",
        "Structure",
        "The largest share of its words that it has in common with another criterion.",
        "Two criteria say the same, so it counts twice. Merge them.",
        0.7,
        lower_is_better=True,
    ),
    "redundancy": Measure(
        "Redundancy",
        "Structure",
        "The highest Spearman correlation between its scores and another criterion's.",
        "The judge answers two criteria alike. Drop one, or use a judge that tells them apart.",
        0.95,
        "z.2f",
        lower_is_better=True,
    ),
    "adequacy": Measure(
        "Adequacy",
        "Structure",
        "The share of five checks passed: atomic, consistent, scoped, observable, operational.",
        "Reword it to ask one thing that can be seen in the text, or split it.",
        1.0,
    ),
    "wording": Measure(
        "Wording faults",
        "Structure",
        "Over 150 words, over four clauses in a sentence, two questions, or nested conditions.",
        "Shorten it, or split it into several criteria.",
        0,
        ".0f",
        lower_is_better=True,
    ),
    "applicability": Measure(
        "Applicability",
        "Preference fit",
        "The share of the task's prompts on which a response could clearly pass or fail it.",
        "It is noise on most prompts. Widen it, or drop it.",
        0.5,
    ),
    "specificity": Measure(
        "Specificity",
        "Preference fit",
        "Its applicability less that on prompts from other fields.",
        "It would suit any task. Say what this one needs.",
        None,
        "+z.0%",
    ),
    "coverage": Measure(
        "Coverage",
        "Structure",
        "The share of pairs in which some criterion clearly sides with people.",
        "People decide by something that no criterion asks about. Learn a rubric from the labels.",
        None,
    ),
    "dimensionality": Measure(
        "Effective dimensionality",
        "Preference fit",
        "How many independent things the criteria's scores measure.",
        "The criteria move together. Drop some, or use a larger judge.",
        None,
        ".1f",
    ),
}
