"""Writing candidate criteria: the pool of stage 1 and the rewrites of stage 2.

Small models keep to no JSON shape, so every request is for one short field.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Literal

from rubricate.evaluators.aspects import Example, Lister, is_name, most_named
from rubricate.evaluators.criterion import DEFAULT_SCALE, Candidate, answerable
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.errors import BudgetError, ModelError
from rubricate.evaluators.fingerprint import position
from rubricate.evaluators.models import Reply, Request, Writer
from rubricate.evaluators.prompts import Prompt, defuse
from rubricate.evaluators.proposer_prompts import (
    ASPECTS,
    BARE_QUESTIONS,
    DIRECTIONS,
    FIELDS,
    FILLER_WORDS,
    FULL_MARKS,
    MISSED,
    SAMPLE_WORDS,
)
from rubricate.evaluators.quoting import words
from rubricate.evaluators.schema import Scale
from rubricate.evaluators.task import Brief, SearchSettings

EXAMPLE_PAIRS = 4
FIELD_TOKENS = 48
DRAWS_PER_GIST = 3
STABILITY_TEMPERATURE = 1.5
POOL_SETTINGS = {
    "max_aspects", "gists", "label_scale", "yes_no", "flaws", "overall", "stability_draws"
}  # fmt: skip


@dataclass(frozen=True)
class Pool:
    """`draws` are lists of aspects that were written only to see how much they vary."""

    candidates: list[Candidate]
    examples: list[Example]
    out_of_budget: bool
    draws: list[list[str]] = field(default_factory=list)


def overall_criterion(scale: Scale) -> Candidate:
    return Candidate(aspect="Overall quality", scale=scale, origin="overall")


def choose_examples(train: Dataset, earlier: Sequence[Example] = ()) -> list[Example]:
    """Pairs of a low and a high row. Earlier ones stay while they are still training rows,
    so that a small change to the data keeps the pool, and the judgments bought for it."""
    rows = [Example(*row) for row in zip(train.labels.values.tolist(), train.texts, strict=True)]
    if earlier and set(earlier) <= set(rows):
        return list(earlier)
    rows.sort(key=lambda row: row.label)
    return [rows[at] for pair in range(EXAMPLE_PAIRS) for at in (pair, -1 - pair)]


@dataclass(frozen=True)
class Proposer:
    writer: Writer
    brief: Brief
    settings: SearchSettings
    seed: int

    def pool(self, known: Sequence[str], examples: list[Example]) -> Pool:
        """Each aspect in each form. If the budget runs out, the rest get only their bare forms."""
        pool = [overall_criterion(self._scale)] if self.settings.overall else []
        aspects = list(dict.fromkeys(known))
        try:
            if (room := self.settings.max_aspects - len(aspects)) > 0:
                pairs = _in_twos(examples)
                lists = self._lister.lists(ASPECTS, known, [*[()] * len(pairs), *pairs])
                aspects += most_named(lists, [*aspects, *(c.aspect for c in pool)], room)
            pool += self._gists()
            for start in range(0, len(aspects), 4):
                pool += self._criteria(aspects[start : start + 4])
            blind = [()] * self.settings.stability_draws
            draws = self._lister.lists(ASPECTS, (), blind, STABILITY_TEMPERATURE)
        except BudgetError:
            pool += [*self._bare_scales(aspects), *self._bare_questions(aspects)]
            if not pool:
                raise
            return Pool(distinct(pool), examples, out_of_budget=True)
        if not aspects:
            raise ModelError(
                f"{self.writer.identity.model} named no usable aspect. "
                "List some `aspects` in the task file, or choose a stronger --proposer."
            )
        return Pool(distinct(pool), examples, out_of_budget=False, draws=draws)

    def missed(
        self, used: Sequence[str], taken: Sequence[str], examples: Sequence[Example]
    ) -> list[Candidate]:
        """Criteria on new aspects, from pairs of rows that the `used` ones over- and underrate."""
        lists = self._lister.lists(MISSED, used, _in_twos(examples))
        aspects = most_named(lists, taken, self.settings.residual_aspects)
        return [c.model_copy(update={"origin": "residual"}) for c in self._criteria(aspects)]

    def rewrite(self, parents: Sequence[Candidate]) -> list[Candidate]:
        """A stricter and a more lenient version of each, where the model writes something new."""
        jobs = [
            (parent, direction)
            for parent in parents
            if parent.kind != "flaw"
            for direction in DIRECTIONS
        ]
        requests = [
            self._field(
                f"{direction}_{parent.kind}", 0.5, aspect=parent.aspect, wording=_full_marks(parent)
            )
            for parent, direction in jobs
        ]
        rewrites = []
        for (parent, direction), wording in zip(jobs, self._ask(requests), strict=True):
            if words(wording) in (set(), words(_full_marks(parent))):
                continue
            fields = parent.bare().model_dump()
            if parent.kind == "scale":
                fields["levels"] = parent.levels | {int(parent.scale[1]): wording}
            elif is_question(wording):
                fields["description"] = wording
            else:
                continue
            rewrites.append(Candidate(**fields, origin=direction, parent=parent.id))
        return distinct(rewrites)

    @property
    def _lister(self) -> Lister:
        return Lister(self.writer, self.brief, self.seed)

    @property
    def _scale(self) -> Scale:
        return answerable(self.brief.scale) if self.settings.label_scale else DEFAULT_SCALE

    def _gists(self) -> list[Candidate]:
        """The instruction itself as questions, each also reversed."""
        draws = range(DRAWS_PER_GIST * self.settings.gists)
        asked = [self._field("gist", 0.8, n, wording=self.brief.instruction) for n in draws]
        written = Counter(filter(is_question, self._ask(asked)))
        questions = [question for question, _ in written.most_common(self.settings.gists)]
        names = self._ask([self._field("name", wording=question) for question in questions])
        named = {q: name for q, name in zip(questions, names, strict=True) if is_name(name)}
        jobs = list(product(named if self.settings.flaws else (), range(DRAWS_PER_GIST)))
        opposites = self._ask([self._field("opposite", 0.8, n, wording=q) for q, n in jobs])
        reversed_: dict[str, Candidate] = {}
        # With no word but these, an "opposite" asks the same again and would count backwards.
        usual = FILLER_WORDS.union(*map(words, questions))
        for (question, _), opposite in zip(jobs, opposites, strict=True):
            # A small judge overlooks a "not", and a person trips over it.
            if is_question(opposite) and words(opposite) - usual and " not " not in opposite:
                aspect = f"{named[question]} (reversed)"
                reversed_.setdefault(
                    question, Candidate(aspect=aspect, kind="flaw", description=opposite)
                )
        direct = [Candidate(aspect=n, kind="yes_no", description=q) for q, n in named.items()]
        return [*direct, *reversed_.values()]

    def _criteria(self, aspects: Sequence[str]) -> list[Candidate]:
        """Each aspect as a scale and as a question, both bare and in the proposer's words."""
        low, high = map(int, self._scale)
        bests = self._ask([self._field("best", aspect=aspect) for aspect in aspects])
        worsts = self._ask(
            [
                self._field("worst", aspect=a, wording=best)
                for a, best in zip(aspects, bests, strict=True)
            ]
        )
        criteria = self._bare_scales(aspects)
        criteria += [
            Candidate(aspect=aspect, scale=self._scale, levels={low: worst, high: best})
            for aspect, worst, best in zip(aspects, worsts, bests, strict=True)
            if worst and best not in ("", worst, FULL_MARKS)
        ]
        criteria += self._bare_questions(aspects)
        if self.settings.yes_no:
            questions = self._ask([self._field("question", aspect=aspect) for aspect in aspects])
            criteria += [
                Candidate(aspect=aspect, kind="yes_no", description=question)
                for aspect, question in zip(aspects, questions, strict=True)
                if is_question(question)
            ]
        return criteria

    def _bare_scales(self, aspects: Sequence[str]) -> list[Candidate]:
        return [Candidate(aspect=aspect, scale=self._scale) for aspect in aspects]

    def _bare_questions(self, aspects: Sequence[str]) -> list[Candidate]:
        flaws = bare_questions(aspects, "flaw") if self.settings.flaws else []
        return bare_questions(aspects) + flaws if self.settings.yes_no else []

    def _field(self, name: str, temperature: float = 0.0, draw: int = 0, **values: str) -> Request:
        message, opening = (
            defuse(part.format(instruction=self.brief.instruction, **values))
            for part in FIELDS[name]
        )
        seed = int(position(self.seed, (message, draw)) * 2**31)
        return Request(Prompt(message, opening), FIELD_TOKENS, temperature, seed, one_line=True)

    def _ask(self, requests: Sequence[Request]) -> list[str]:
        replies = self.writer.write(requests)
        wordings = [read_field(*pair) for pair in zip(replies, requests, strict=True)]
        copied = SAMPLE_WORDS - words(self.brief.instruction)
        return [
            "" if words(wording) & (copied - words(request.prompt.opening)) else wording
            for wording, request in zip(wordings, requests, strict=True)
        ]


def read_field(reply: Reply, request: Request) -> str:
    """The first phrase or sentence of a reply, or nothing if it is unfinished or names a score."""
    opening = request.prompt.opening
    label = opening.rpartition("\n")[2].partition(" for ")[0]
    # Without the opening, a model may still repeat its last label, or give the bare wording.
    text = re.split(
        rf"{label}[^:\n]*:", reply.text.removeprefix(opening), maxsplit=1, flags=re.IGNORECASE
    )[-1]
    line = text.strip().partition("\n")[0]
    found = re.match(r'[\s*"“]*(.+?)(?:["”*]|(?<=[.?!])\s|($))', line)
    if not found or (reply.cut_off and found[2] is not None) or re.search(r"\b\d", found[1]):
        return ""
    wording = found[1].strip().rstrip(".,")
    return wording[:1].upper() + wording[1:]


def _full_marks(criterion: Candidate) -> str:
    """The wording that a rewrite changes: the question, or the description of the top level."""
    if criterion.kind == "yes_no":
        return criterion.description
    return criterion.levels.get(int(criterion.scale[1]), FULL_MARKS)


def distinct(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The first of each. A question is put without its aspect, so its wording alone counts."""
    first: dict[str, Candidate] = {}
    for candidate in candidates:
        first.setdefault(candidate.description.casefold() or candidate.id, candidate)
    return list(first.values())


def bare_questions(
    aspects: Sequence[str], kind: Literal["yes_no", "flaw"] = "yes_no"
) -> list[Candidate]:
    def question(aspect: str) -> str:
        verb = "Are" if re.search(r"[^isu]s$", aspect) else "Is"
        name = aspect.lower() if aspect == aspect.capitalize() else aspect
        return BARE_QUESTIONS[kind].format(verb=verb, aspect=name)

    return [Candidate(aspect=a, kind=kind, description=question(a)) for a in aspects]


def _in_twos(examples: Sequence[Example]) -> list[Sequence[Example]]:
    return [examples[at : at + 2] for at in range(0, len(examples), 2)]


def is_question(wording: str) -> bool:
    """Whether yes or no can answer it, about any text. "Is it clear or muddled?" takes neither,
    and a question with a quotation in it asks about something that the proposer made up."""
    return wording.endswith(("?", "\uff1f")) and not re.search(
        r"^(?:What|How|Why|Which|Who|When|Where)\b| or | ['\u2018]", wording
    )
