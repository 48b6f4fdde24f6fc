"""What a trained judge is asked, and how its reply is read.

The rule comes before the texts, so all prompts share one prefix. A single text is asked about as
the first of a pair whose second is absent, which is as close to training as scoring can be.
"""

from collections.abc import Sequence
from string import Template

from rubricate.evaluators.chain_of_rule import NO_SCORE, Verdict, describe, rationale, read_score
from rubricate.evaluators.criterion import WeightedCriterion
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.models import Request, Writer
from rubricate.evaluators.prompts import Prompt, Text, defuse, show_text
from rubricate.evaluators.rubric import Rubric, Training

LETTERS = "AB"


def sub_rules(rubric: Rubric) -> tuple[WeightedCriterion, ...]:
    """Each aspect of the high-value rules, in the version that its best rule has."""
    best = {c.aspect: c for c in rubric.criteria if c.is_kept}
    for rule in sorted(rubric.high_value_rules, key=lambda rule: -rule.mean_reward):
        for criterion in rule.criteria:
            best.setdefault(criterion.aspect, WeightedCriterion(**criterion.model_dump()))
    return tuple(best.values())


def for_training(rubric: Rubric, train: Dataset, reply_tokens: int) -> Rubric:
    """The rubric that a judge is trained under. The weights and calibration become its work."""
    return Rubric(
        **rubric.model_dump(include={"name", "instruction", "inputs", "scale", "templates"}),
        fitted_to=train.added_to(rubric.fitted_to),
        criteria=sub_rules(rubric),
        training=Training(reply_tokens=reply_tokens),
    )


def ask(rubric: Rubric, texts: Sequence[Text]) -> Prompt:
    """About a pair in training, and about one text in scoring."""
    assert rubric.training
    shown = (f"Text {at}:\n{show_text(text)}" for at, text in zip(LETTERS, texts, strict=False))
    message = Template(rubric.training.prompt).substitute(
        instruction=defuse(rubric.instruction),
        criteria=defuse("\n".join(map(describe, rubric.criteria))),
        low=rubric.scale[0],
        high=rubric.scale[1],
        texts="\n\n".join(shown),
    )
    return Prompt(message)


def read_scores(
    reply: str, texts: int, scale: tuple[float, float], cut_off: bool = False
) -> list[float] | None:
    """A score on the scale for each text, or None if any is lacking."""
    # The letter must be a capital, or "it could score a 5" would count.
    labels = [rf"\bscore (?-i:{letter})\b" for letter in LETTERS[:texts]]
    scores = [read_score(reply, scale, label, cut_off) for label in labels]
    return None if None in scores else [score for score in scores if score is not None]


def trained_request(rubric: Rubric, text: Text, temperature: float = 0.0, seed: int = 0) -> Request:
    assert rubric.training
    return Request(ask(rubric, [text]), rubric.training.reply_tokens, temperature, seed)


def trained_verdicts(
    rubric: Rubric, texts: Sequence[Text], writer: Writer, temperature: float = 0.0, seed: int = 0
) -> list[Verdict]:
    verdicts = []
    for reply in writer.write([trained_request(rubric, text, temperature, seed) for text in texts]):
        scores = read_scores(reply.text, 1, rubric.scale, reply.cut_off)
        score = scores[0] if scores else None
        missing = reply.missing or (NO_SCORE if score is None else None)
        verdicts.append(Verdict(score, rationale(reply), missing))
    return verdicts
