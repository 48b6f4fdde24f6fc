"""What a job is expected to ask of a server, worked out without asking it anything."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from rubricate.evaluators.audit.attempts import ATTEMPT_TOKENS
from rubricate.evaluators.audit.auditing import audit_rows
from rubricate.evaluators.audit.known_cases import FOREIGN_PROMPTS, KNOWN_CALLS, STRUCTURE_CHECKS
from rubricate.evaluators.audit.plan import PARAPHRASES, Plan, plan_for
from rubricate.evaluators.audit.probes import make_probes
from rubricate.evaluators.budget import LEARNING_SHARE, POOL_SHARE
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.empty_inputs import has_empty_response
from rubricate.evaluators.incumbent import fill
from rubricate.evaluators.models import Request
from rubricate.evaluators.preflight import round_up
from rubricate.evaluators.prompts import Frame, Prompt, Text, excerpt
from rubricate.evaluators.proposer import DRAWS_PER_GIST, EXAMPLE_PAIRS
from rubricate.evaluators.racing import places
from rubricate.evaluators.repair.choosing import MAX_REWRITES
from rubricate.evaluators.repair.remedies import REMEDIES
from rubricate.evaluators.repair.repairing import plans, split_for_repair
from rubricate.evaluators.repair.search import MAX_GUARDS
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.scoring import Scorer
from rubricate.evaluators.task import Task

# Typical of English under today's tokenizers and chat templates.
BYTES_PER_TOKEN, CHAT_TOKENS = 4.2, 12
# A prompt that holds no row, such as one for a criterion's wording, and its reply.
SHORT_PROMPT, SHORT_REPLY = 150, 12
# Of what the proposer is asked for, the share that is new and usable; of rewrites and remedies,
# the share that wins its race; and of a reply's room, the share that is used.
USABLE, IMPROVING, WRITTEN = 0.85, 0.3, 0.5
# Of all that a repair might try, the share that it has cause to.
MENDING = 0.4
# A cap must hold a run that goes further than a typical one, and the last request's reservation.
MARGIN, SPARE_TOKENS = 1.6, 10_000

Worker = Literal["judge", "proposer", "writer", "verifier"]
_TYPICAL = Criterion(aspect="Clear reasoning", kind="yes_no", description="Is its reasoning clear?")


@dataclass(frozen=True)
class Work:
    """Calls of one kind, with the mean tokens of each. Learning has its own share of a budget."""

    role: Worker
    calls: float
    prompt_tokens: float
    reply_tokens: float = 1
    learning: bool = False

    @property
    def tokens(self) -> float:
        return self.calls * (self.prompt_tokens + self.reply_tokens)


@dataclass(frozen=True)
class Forecast:
    """From an empty cache. `prompt` is one of those that would be sent, and `most` the tokens
    of a job that may go much further than is typical. `notes` are the data set's."""

    work: list[Work]
    prompt: Prompt
    most: float = 0
    notes: tuple[str, ...] = ()

    @property
    def budget(self) -> int:
        """A cap under which the run can finish, each step within its share."""
        learning = [work for work in self.work if work.learning]
        pool = sum(work.tokens for work in learning if work.role == "proposer") / POOL_SHARE
        search = max(pool, sum(work.tokens for work in learning)) / LEARNING_SHARE
        typical = max(search, sum(work.tokens for work in self.work))
        return round_up(max(MARGIN * typical, self.most) + SPARE_TOKENS)


def _mean_tokens(prompts: Iterable[Prompt]) -> float:
    return fmean([prompt.size for prompt in prompts] or [0]) / BYTES_PER_TOKEN + CHAT_TOKENS


def _judging(frame: Frame, texts: Sequence[Text], criteria: Sequence[Criterion]) -> Work:
    prompts = (frame.question(text, c).prompt for text in texts for c in criteria)
    return Work("judge", len(texts) * len(criteria), _mean_tokens(prompts))


def _incumbent(task: Task, texts: Sequence[Text], calls: float) -> list[Work]:
    if not (task.incumbent and (prompt := task.incumbent.prompt)):
        return []
    each = _mean_tokens(fill(prompt, text) for text in texts)
    return [Work("judge", calls, each, SHORT_PROMPT)]


def forecast_scoring(scorer: Scorer, texts: Sequence[Text]) -> Forecast:
    texts = [text for text in dict.fromkeys(texts) if not has_empty_response(text)]
    criteria, requests = scorer.asks(texts)
    work = [_judging(scorer.rubric.frame, texts, criteria), _writing(requests)]
    blank = tuple((name, "") for name in scorer.rubric.inputs)
    question = scorer.rubric.frame.question(next(iter(texts), blank), scorer.rubric.criteria[0])
    return Forecast(work, requests[0].prompt if scorer.in_one_prompt and texts else question.prompt)


def _writing(requests: Sequence[Request]) -> Work:
    room = max((request.max_tokens for request in requests), default=0)
    return Work("judge", len(requests), _mean_tokens(r.prompt for r in requests), WRITTEN * room)


def forecast_learning(dataset: Dataset, task: Task) -> Forecast:
    """`task` is as `improving.shaped_by` leaves it."""
    frame, settings = Frame(dataset.brief.instruction, task.templates), task.search
    settings, typical = settings.for_kind(dataset.brief.kind), Criterion(aspect="Clear reasoning")
    train, test = (list(dict.fromkeys(dataset.only(split).texts)) for split in ("train", "test"))
    each = _judging(frame, train, [typical, _TYPICAL]).prompt_tokens
    shown = _judging(frame, list(map(excerpt, train)), [typical]).prompt_tokens
    given = len(task.aspects) * bool(task.improve)
    riders = 1 + len(task.criteria)

    if dataset.brief.kind == "preference":
        readings = 2 * min(task.discovery.pairs, dataset.only("train").size)
        proposing = [Work("proposer", readings, 2 * shown, SHORT_REPLY, learning=True)]
        columns = USABLE * task.discovery.max_criteria + 2 + len(task.aspects) + given
        judgments = len(train) * (riders + columns)
    else:
        aspects = max(settings.max_aspects, len(task.aspects))
        questions, flaws = settings.yes_no, settings.yes_no and settings.flaws
        forms = 1 + questions + flaws + USABLE * (1 + questions)
        gists = settings.gists * questions
        pool = 1 + given + aspects * forms + USABLE * gists * (1 + flaws)
        later = USABLE * (2 * settings.max_rewritten + settings.residual_aspects * forms)
        heat = settings.heat_rows(len(train)) or len(train)
        finalists = min(pool, places(round(pool), settings) + 1 + given) + IMPROVING * later
        judgments = len(train) * riders + heat * (pool + later) + (len(train) - heat) * finalists
        fields = 3 * (aspects + settings.residual_aspects) + 2 * settings.max_rewritten
        fields += gists * (2 * DRAWS_PER_GIST + 1) + EXAMPLE_PAIRS + settings.stability_draws
        proposing = [
            Work("proposer", fields, SHORT_PROMPT, SHORT_REPLY, learning=True),
            Work("proposer", 2 * EXAMPLE_PAIRS, 2 * shown, 3 * SHORT_REPLY, learning=True),
        ]
    reported = len(test) * (riders + given + USABLE * settings.max_criteria)
    work = [Work("judge", judgments, each, learning=True), Work("judge", reported, each)]
    return Forecast(
        [*proposing, *work, *_incumbent(task, test, len(test))],
        frame.question(train[0], Criterion.plain(dataset.brief.scale)).prompt,
        notes=dataset.notes,
    )


def forecast_audit(
    rubrics: Sequence[Rubric], dataset: Dataset, task: Task, judges: int
) -> Forecast:
    """With models that give probabilities, and get the known cases right."""
    frame, criteria = rubrics[0].frame, [c for rubric in rubrics for c in rubric.criteria]
    plan = plan_for(task.audit, min(len(r.criteria) for r in rubrics), judges, reruns=False)
    sample = audit_rows(dataset, rubrics).head(plan.texts)
    texts, count = list(dict.fromkeys(sample.texts)), len(criteria)
    probes = {probe.text for probe in make_probes(sample, plan.probed, fresh=True)}
    each = _judging(frame, texts, criteria).prompt_tokens
    again = (judges - 1) * min(plan.panel, len(texts)) + USABLE * PARAPHRASES * plan.paraphrased
    attempts = 0 if task.audit.quick else WRITTEN * plan.attempts * count
    reviews = plan.prompts + len(FOREIGN_PROMPTS) + judges * len(STRUCTURE_CHECKS)
    work = [
        Work("judge", (count + 1) * len(texts) + count * again + attempts, each),
        Work("judge", (count + 1) * min(plan.paired, len(texts)), 1.5 * each),
        _judging(frame, list(probes), criteria),
        Work("proposer", count * PARAPHRASES, SHORT_PROMPT, SHORT_REPLY),
        Work("writer", attempts, each + SHORT_PROMPT, WRITTEN * ATTEMPT_TOKENS),
        Work("verifier", count * reviews + judges * KNOWN_CALLS + IMPROVING * attempts, each),
        *_incumbent(task, texts, len(texts) + len(probes) + plan.texts),
    ]
    return Forecast(work, frame.question(texts[0], criteria[0]).prompt, notes=dataset.notes)


def forecast_repair(rubric: Rubric, dataset: Dataset, task: Task, judges: int) -> Forecast:
    """Of one that finds something to mend."""
    (choosing, measuring), count = plans(task), len(rubric.criteria)
    train, test = split_for_repair(rubric, dataset)
    train, test = train.head(choosing.texts), test.head(measuring.texts)
    each = _judging(rubric.frame, train.texts, rubric.criteria).prompt_tokens

    def rows(part: Dataset, plan: Plan, *, fresh: bool) -> float:
        probes = (probe.text for probe in make_probes(part, plan.probed, fresh=fresh))
        attempts = WRITTEN * plan.attempts * (not task.audit.quick)
        return len({*part.texts, *probes}) + attempts + (judges - 1) * plan.panel

    chosen_on, measured_on = rows(train, choosing, fresh=False), rows(test, measuring, fresh=True)
    attempts = (choosing.attempts + 3 * WRITTEN * measuring.attempts) * (not task.audit.quick)

    def work(share: float) -> list[Work]:
        # Each criterion has two rewrites, which race on about half of the rows.
        tried = len({*REMEDIES.values()}) + count + min(2 * count, MAX_REWRITES) / 2
        changed = min(count, MAX_REWRITES) + MAX_GUARDS
        judgments = chosen_on * (count + share * tried)
        judgments += measured_on * (2 * count + share * changed)
        return [
            Work("judge", judgments, each),
            Work("proposer", count, SHORT_PROMPT, SHORT_REPLY),
            Work("writer", attempts, each + SHORT_PROMPT, WRITTEN * ATTEMPT_TOKENS),
            Work("verifier", attempts * (share + 1) / 2, each),
            *_incumbent(task, test.texts, measured_on),
        ]

    prompt = rubric.frame.question(train.texts[0], rubric.criteria[0]).prompt
    return Forecast(
        work(MENDING), prompt, MARGIN * sum(most.tokens for most in work(1)), dataset.notes
    )
