"""Chain-of-Rule (section 3.2.1, step 3), and rationales for a rubric's own scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from rubricate.evaluators.answers import AnswerFormat, parse_answer
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.fingerprint import position
from rubricate.evaluators.models import Reply, Request, Writer
from rubricate.evaluators.prompts import Prompt, Text, defuse
from rubricate.evaluators.rubric import Rubric, Rule
from rubricate.evaluators.schema import Scale

RATIONALE_TOKENS = 256
SCORE_TOKENS = 8
NO_SCORE = "the reply has no score on the scale"
FINAL_SCORE_LABEL = "final[ _]score"


@dataclass(frozen=True)
class Verdict:
    score: float | None
    rationale: str
    missing: str | None = None


def describe(criterion: Criterion) -> str:
    """A criterion on one line. It has no level numbers, which would vie with the final scale."""
    meanings = [criterion.levels[level] for level in sorted(criterion.levels, reverse=True)]
    levels = f"From best to worst: {' / '.join(meanings)}" if meanings else ""
    wording = criterion.in_words if criterion.kind == "flaw" else criterion.description
    return " ".join(filter(None, [f"- {criterion.aspect}:", wording, levels]))


def sample_rule(rules: Sequence[Rule], text: Text, seed: int) -> Rule:
    """Drawn from the text's hash, so that a row's score does not depend on the other rows."""
    return rules[int(position("rule", seed, text) * len(rules))]


def read_score(
    reply: str,
    scale: tuple[float, float],
    label: str | None = FINAL_SCORE_LABEL,
    cut_off: bool = False,
) -> float | None:
    """The number on `scale` that follows the pattern `label`, or is the reply's answer if None."""
    answer = parse_answer(reply, AnswerFormat(scale, label=label), cut_off)
    return answer.value if answer else None


def rule_request(rubric: Rubric, text: Text) -> Request:
    seed = rubric.provenance.seed if rubric.provenance else 0
    rule = sample_rule(rubric.high_value_rules, text, seed)
    low, high = rubric.scale
    question = (
        "Follow this scoring rule:\n"
        + "\n".join(map(describe, rule.criteria))
        + "\n\nAssess each aspect in one sentence. Then end with the words "
        f'"Final score:" and a number from {low} (lowest) to {high} (highest).'
    )
    prompt = rubric.frame.ask(
        text, question, f"My assessment of its {rule.criteria[0].aspect} is that"
    )
    return Request(prompt, RATIONALE_TOKENS)


def chain_of_rule(rubric: Rubric, texts: Sequence[Text], writer: Writer) -> list[Verdict]:
    """Score each text with one sampled rule in a single prompt."""
    return reasoned_scores([rule_request(rubric, text) for text in texts], rubric.scale, writer)


def reasoned_scores(requests: Sequence[Request], scale: Scale, writer: Writer) -> list[Verdict]:
    """A reply that ends without a usable score is shown back to the judge, to be asked for it."""
    replies = writer.write(requests)
    unfinished = [
        at
        for at, reply in enumerate(replies)
        if not reply.missing and read_score(reply.text, scale, cut_off=reply.cut_off) is None
    ]
    reminders = [_reminder(requests[at], replies[at], scale) for at in unfinished]
    endings = dict(zip(unfinished, writer.write(reminders), strict=True))

    verdicts = []
    for at, reply in enumerate(replies):
        ending = endings.get(at, reply)
        # A server that cannot be given an opening may answer with the bare number.
        label = None if at in endings else FINAL_SCORE_LABEL
        score = read_score(ending.text, scale, label, ending.cut_off)
        missing = ending.missing or (NO_SCORE if score is None else None)
        verdicts.append(Verdict(score, rationale(reply), missing))
    return verdicts


def _reminder(request: Request, reply: Reply, scale: tuple[float, float]) -> Request:
    message = (
        f"{request.prompt.message}\n\nYour assessment was:\n{defuse(reply.text)}\n\n"
        f"Now give only the final score, from {scale[0]} (lowest) to {scale[1]} (highest)."
    )
    opening = f"Final score ({scale[0]}-{scale[1]}):"
    return Request(Prompt(message, opening), SCORE_TOKENS, one_line=True)


def rationale(reply: Reply) -> str:
    return f"{reply.text} […]" if reply.cut_off else reply.text


def explanation_request(rubric: Rubric, text: Text, score: float) -> Request:
    """Ask the judge, after the fact, what in the text accounts for its scores."""
    question = (
        f"It scored {score:.1f} on a scale from {rubric.scale[0]} to {rubric.scale[1]}, "
        "by these criteria:\n"
        + "\n".join(map(describe, rubric.criteria))
        + "\n\nIn two or three sentences, say what in it accounts for that score."
    )
    return Request(rubric.frame.ask(text, question), RATIONALE_TOKENS)
