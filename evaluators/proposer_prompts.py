"""What the proposer is asked: each prompt is a message and the opening of its reply.

The samples of form come from trades far from text, so that they lend no content to a rubric.
"""

from typing import Literal

from rubricate.evaluators.fingerprint import fingerprint

DIRECTIONS: tuple[Literal["stricter", "lenient"], ...] = ("stricter", "lenient")

EXAMPLE = "Graders gave this one {label:g}, on a scale from {low} to {high}:\n{text}\n\n"
# What full marks mean until the proposer says more.
FULL_MARKS = "Excellent"
BARE_QUESTIONS = {"yes_no": "{verb} its {aspect} excellent?", "flaw": "{verb} its {aspect} poor?"}
KNOWN = "They already look at: {aspects}.\n"
ASPECTS = (
    "The graders' task is: {instruction}\n{known}"
    "List six general qualities that graders should rate to do this task. The more there is of "
    "each, the higher the score should be. Name each in one to three words, with no explanation.",
    "Qualities to rate:\n1.",
)
MISSED = (
    "The graders' task is: {instruction}\n{known}"
    "Those do not explain why graders gave the second one more than the first. List three other "
    "general qualities that the second has more of. Name each in one to three words, with no "
    "explanation and nothing of the topic.",
    "Qualities that the second has more of:\n1.",
)

_TASKS = [
    ("Rate this hotel room.", "Cleanliness"),
    ("Judge this loaf of bread.", "Crust"),
    ("Score this driving test.", "Steering"),
]
# A reply that uses one of these words, when its task does not, was copied from the samples.
SAMPLE_WORDS = {
    "room", "crust", "driver", "steer", "smooth", "golden", "dirty", "soggy", "jerky",
    "fruit", "ripe", "guest", "paint", "wall",
}  # fmt: skip

# These name no quality, and turn no question into its opposite.
FILLER_WORDS = {
    "a", "an", "and", "of", "the", "it", "its", "this", "these", "those", "them",
    "following", "yes", "is", "are", "was", "were", "do", "does", "has", "have",
}  # fmt: skip

_SAMPLES = {
    "Top level": ["Clean and fresh", "Crisp and golden", "Smooth and steady"],
    "Bottom level": ["Dirty and stale", "Soggy and pale", "Jerky and erratic"],
    "Stricter top level": [
        "Perfectly clean and fresh throughout",
        "Exceptionally crisp and evenly golden",
        "Always smooth and steady, without a lapse",
    ],
    "More lenient top level": ["Mostly clean", "Fairly crisp", "Usually smooth"],
    "Question": ["Is the room clean?", "Is the crust crisp?", "Does the driver steer smoothly?"],
    "Stricter question": [
        "Is the room perfectly clean throughout?",
        "Is the crust exceptionally crisp?",
        "Does the driver always steer smoothly?",
    ],
    "More lenient question": [
        "Is the room mostly clean?",
        "Is the crust fairly crisp?",
        "Does the driver usually steer smoothly?",
    ],
}


def _field(request: str, wanted: str, given: str | None = None) -> tuple[str, str]:
    labels = [given, wanted] if given else [wanted]
    samples = "".join(
        f"Task: {task}\n"
        + "".join(f'{label} for {aspect}: "{_SAMPLES[label][at]}"\n' for label in labels)
        + "\n"
        for at, (task, aspect) in enumerate(_TASKS)
    )
    known = f'{given} for {{aspect}}: "{{wording}}"\n' if given else ""
    missing = f"{wanted} for {{aspect}}"
    message = (
        f"{request} Here are samples of the form.\n\n{samples}"
        f"Task: {{instruction}}\n{known}\nReply with the missing line: {missing}."
    )
    return message, f'{known}{missing}: "'


# A task, the question that it comes down to, that question's opposite, and a name for both.
_GISTS = [
    ("Judge how ripe this fruit is.", "Is the fruit ripe?", "Is the fruit unripe?", "Ripeness"),
    (
        "Guess the tip that this guest left at the hotel.",
        "Was the guest pleased?",
        "Was the guest displeased?",
        "Guest's pleasure",
    ),
    (
        "Rate how well the paint matches the wall.",
        "Is the paint the same colour as the wall?",
        "Is the paint a different colour from the wall?",
        "Same colour",
    ),
    (
        "Score this driving test.",
        "Does the driver drive well?",
        "Does the driver drive badly?",
        "Driving skill",
    ),
]


def _gist_field(request: str, given: str, wanted: str) -> tuple[str, str]:
    gists = [dict(zip(("Task", "Question", "Opposite", "Name"), g, strict=True)) for g in _GISTS]
    samples = "".join(f'{given}: "{g[given]}"\n{wanted}: "{g[wanted]}"\n\n' for g in gists)
    known = f'{given}: "{{wording}}"\n'
    message = f"{request} Here are samples of the form.\n\n{samples}{known}\n"
    return f"{message}Reply with the missing line.", f'{known}{wanted}: "'


FIELDS = {
    "gist": _gist_field(
        "Write the one yes-or-no question that a task comes down to, so that yes means a high "
        "score.",
        "Task",
        "Question",
    ),
    "opposite": _gist_field(
        "Write the opposite of a question, with a word of opposite meaning.", "Question", "Opposite"
    ),
    "name": _gist_field(
        "Name what a question asks about, in one to three words.", "Question", "Name"
    ),
    "best": _field("Describe the top level of a rating scale in two to eight words.", "Top level"),
    "worst": _field(
        "Describe the bottom level of a rating scale, the opposite of its top level.",
        "Bottom level",
        given="Top level",
    ),
    "question": _field(
        "Write a short yes-or-no question on one aspect, to which yes means a high score.",
        "Question",
    ),
    "stricter_scale": _field(
        "Rewrite a top level so that it is harder to earn.", "Stricter top level", given="Top level"
    ),
    "lenient_scale": _field(
        "Rewrite a top level so that it is easier to earn.",
        "More lenient top level",
        given="Top level",
    ),
    "stricter_yes_no": _field(
        "Rewrite a question so that a yes is harder to earn.", "Stricter question", given="Question"
    ),
    "lenient_yes_no": _field(
        "Rewrite a question so that a yes is easier to earn.",
        "More lenient question",
        given="Question",
    ),
}

PROMPTS_VERSION = fingerprint(
    EXAMPLE, FULL_MARKS, BARE_QUESTIONS, KNOWN, ASPECTS, MISSED, FIELDS,
    sorted(SAMPLE_WORDS), sorted(FILLER_WORDS),
)  # fmt: skip
