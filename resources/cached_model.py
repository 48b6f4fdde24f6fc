"""A back end behind the cache and a budget: the judge and the writer that the methods are given."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from rubricate.evaluators.budget import Budget
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.errors import BudgetError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.head.readout import StatesCriterion
from rubricate.evaluators.models import OVER_BUDGET, REFUSED, Judgment, Reply, Request
from rubricate.evaluators.prompts import Frame, Question, Text, opening_marks
from rubricate.resources.backend import Answered, Asked, Backend, MutableBackend
from rubricate.resources.cache import Cache, Cell
from rubricate.resources.model_changes import ModelChangedError, Sample, is_comparable
from rubricate.resources.progress import Progress

# By a text's hash: the text, and the criteria that it has not been judged on.
Gaps = dict[str, tuple[Text, list[Criterion]]]
Key = TypeVar("Key")
Answer = TypeVar("Answer", Judgment, Reply)

PRICE_CHECKS = 8
PRICE_MARGIN = 1.05
# How soon a back end that wants more calls at once is given them.
RECHECK_SECONDS = 0.05


class CachedModel:
    def __init__(self, backend: Backend, cache: Cache, budget: Budget, progress: Progress) -> None:
        self._backend, self._cache, self._budget, self._progress = backend, cache, budget, progress
        self.identity = backend.identity
        self._id = fingerprint(backend.identity)
        self._planned = self._paid = 0
        self._counted: set[object] = set()
        self.was_refused = False
        self._detector = None
        detector = backend.change_detector if isinstance(backend, MutableBackend) else None
        # Any other cache is temporary, and holds only this run's answers.
        if detector and detector.cache_location == cache.location:
            detector.set_epoch(self.identity.epoch)
            self._detector = detector

    def begin_run(self) -> None:
        """For a long-lived model, whose server may have changed since its last call."""
        if self._detector:
            self._detector.reset()

    def verify_cache(
        self,
        frame: Frame,
        texts: Sequence[Text],
        criteria: Sequence[Criterion],
        requests: Sequence[Request] = (),
    ) -> None:
        """Check for a changed model ahead of work that is split among processes, none of which
        need mix cached and fresh answers itself. On a change the back end begins a new epoch."""
        if not self._detector:
            return
        by_key = {fingerprint(text): text for text in texts}
        cached, gaps = self._look_up(frame, by_key, criteria)
        self._sample_judgments(frame, by_key, criteria, cached)
        unique = {fingerprint(self._id, request): request for request in requests}
        replies = self._load_replies(unique)
        if gaps or len(replies) < len(unique) or self._detector.is_mixed:
            self._detector.verify(self._budget, self._begin_epoch)

    def price(self, frame: Frame, texts: Sequence[Text], criteria: Sequence[Criterion]) -> int:
        known, gaps = self._look_up(frame, {fingerprint(text): text for text in texts}, criteria)
        planned = sum(
            self._backend.price([frame.question(text, criterion) for criterion in lacking])
            for text, lacking in gaps.values()
        )
        markup = max(1, PRICE_MARGIN * self._paid / max(1, self._planned))
        return sum(judgment.tokens for judgment in known.values()) + round(markup * planned)

    def judge(
        self, frame: Frame, texts: Sequence[Text], criteria: Sequence[Criterion]
    ) -> list[list[Judgment]]:
        keys = [fingerprint(text) for text in texts]
        by_key = dict(zip(keys, texts, strict=True))
        cached, gaps = self._look_up(frame, by_key, criteria)
        self._sample_judgments(frame, by_key, criteria, cached)
        ids = [criterion.id for criterion in criteria]
        readers = {c.id: c for c in criteria if isinstance(c, StatesCriterion)}
        known: Answered = {}

        def questions(key: str) -> dict[str, Question]:
            text, lacking = gaps[key]
            asked = {criterion.id: frame.question(text, criterion) for criterion in lacking}
            for id_ in asked.keys() & readers.keys():
                asked[id_] = replace(asked[id_], pooled_input=text[-1][0])
            return asked

        def fill(batch: Sequence[str]) -> None:
            """Row by row where the budget ends, so that it leaves the first rows whole."""
            found = {
                (key, id_): cached[key, id_] for key in batch for id_ in ids if (key, id_) in cached
            }
            asked = {key: questions(key) for key in batch if key in gaps}
            if batch[1:] and not self._can_pay(found.values(), asked):
                for key in batch:
                    fill([key])
                return
            self._charge_cached({(frame.id, *cell): j.tokens for cell, j in found.items()})
            known.update(found)
            if asked:
                buy(asked)

        def buy(asked: Asked) -> None:
            for arrived in self._backend.answer(asked, self._budget):
                for cell in [cell for cell in arrived if cell[1] in readers]:
                    arrived[cell] = readers[cell[1]].read(arrived[cell])
                judgments = arrived.values()
                self._cache.keep_judgments(self._id, frame.id, self._accept_fresh(arrived))
                known.update(arrived)
                self._counted.update((frame.id, *cell) for cell in arrived)
                self._progress.advance(
                    len(judgments),
                    tokens=sum(judgment.tokens for judgment in judgments),
                    judgments=sum(not judgment.missing for judgment in judgments),
                )
                if (throttle := self._backend.throttle) and throttle.stopping.is_set():
                    return

        with suppress(BudgetError):
            self._require_same_model()
            unfilled = list(dict.fromkeys(keys))
            # Where the order cannot matter, the cached rows are taken all at once, and the others
            # are sorted, which puts texts that begin alike side by side.
            if not self._budget.limit or not gaps:
                with suppress(BudgetError):
                    self._charge_cached({(frame.id, *cell): j.tokens for cell, j in cached.items()})
                    known, unfilled = cached, sorted(gaps, key=lambda key: gaps[key][0])
            if gaps:
                self._cache.note_inputs([name for name, _ in texts[0]])
                self._progress.begin("judging", sum(len(lacking) for _, lacking in gaps.values()))
                self._run(fill, unfilled, self._backend.judge_batch)
            else:
                for key in unfilled:
                    fill([key])
        self._note_refusals(known.values())
        unpaid = Judgment(missing=OVER_BUDGET)
        rows = [[known.get((key, id_), unpaid) for id_ in ids] for key in keys]
        for text, (first, *_) in zip(texts[:PRICE_CHECKS], rows, strict=False):
            self._check_price(frame.question(text, criteria[0]), first)
        return rows

    def write(self, requests: Sequence[Request]) -> list[Reply]:
        keys = [fingerprint(self._id, request) for request in requests]
        unique = dict(zip(keys, requests, strict=True))
        known = self._load_replies(unique)
        self._require_same_model()
        self._charge_cached({key: reply.tokens for key, reply in known.items()})

        def buy(batch: Sequence[str]) -> None:
            replies = self._backend.write([unique[key] for key in batch], self._budget)
            for key, reply in self._accept_fresh(dict(zip(batch, replies, strict=True))).items():
                self._cache.keep_reply(key, reply, opening_marks(unique[key].prompt.shown))
                known[key] = reply
            self._counted.update(batch)
            self._progress.advance(len(batch), tokens=sum(reply.tokens for reply in replies))

        if lacking := [key for key in unique if key not in known]:
            self._progress.begin("writing", len(lacking))
            self._run(buy, lacking, self._backend.write_batch)
        self._note_refusals(known.values())
        return [known[key] for key in keys]

    def _sample_judgments(
        self, frame: Frame, texts: dict[str, Text], criteria: Sequence[Criterion], cached: Answered
    ) -> None:
        by_id = {criterion.id: criterion for criterion in criteria}

        def build_sample(cell: Cell) -> Sample:
            repeat = partial(self._repeat_question, frame, texts[cell[0]], by_id[cell[1]])
            return Sample(cached[cell], repeat, stratum=cell[1])

        if self._detector:
            self._detector.add_cached(cached, build_sample)

    def _load_replies(self, requests: dict[str, Request]) -> dict[str, Reply]:
        """The cached replies by key. Those that give a score at temperature 0 are sampled."""
        cached = {key: reply for key in requests if (reply := self._cache.reply(key))}

        def build_sample(key: str) -> Sample:
            return Sample(cached[key], partial(self._repeat_request, requests[key]))

        if self._detector:
            keys = [k for k in cached if not requests[k].temperature and is_comparable(cached[k])]
            self._detector.add_cached({key: cached[key] for key in keys}, build_sample)
        return cached

    def _repeat_question(
        self, frame: Frame, text: Text, criterion: Criterion, budget: Budget
    ) -> Judgment:
        [answered] = self._backend.answer({"": {"": frame.question(text, criterion)}}, budget)
        [judgment] = answered.values()
        budget.record_check(judgment.tokens)
        self._progress.advance(0, tokens=judgment.tokens)
        return judgment

    def _repeat_request(self, request: Request, budget: Budget) -> Reply:
        [reply] = self._backend.write([request], budget)
        budget.record_check(reply.tokens)
        self._progress.advance(0, tokens=reply.tokens)
        return reply

    def _accept_fresh(self, answers: Mapping[Key, Answer]) -> Mapping[Key, Answer]:
        """Check for a changed model, and return `answers` with the `run_id` to store."""
        if not (detector := self._detector):
            return answers
        if not all(answer.missing for answer in answers.values()):
            detector.add_fresh()
        self._require_same_model()
        return {key: replace(answer, run_id=detector.run_id) for key, answer in answers.items()}

    def _require_same_model(self) -> None:
        """Once a run has answers from several runs, verify the oldest before any is used."""
        if not (detector := self._detector):
            return
        if detector.is_mixed:
            detector.verify(self._budget, self._begin_epoch)
        if self._backend.identity.epoch != self.identity.epoch:
            raise ModelChangedError(
                f"The model behind {self.identity.model} at {self.identity.base_url} has changed, "
                "so its cached answers are no longer used. Run again to judge every row with the "
                "new model. A calibrated rubric needs `rubricate migrate` first."
            )

    def _begin_epoch(self) -> None:
        self._backend.identity = self._cache.next_epoch(self.identity)

    def _can_pay(self, cached: Iterable[Judgment], asked: Asked) -> bool:
        texts = (list(questions.values()) for questions in asked.values())
        prices = chain((judgment.tokens for judgment in cached), map(self._backend.price, texts))
        return self._budget.limit is None or sum(prices) <= self._budget.left

    def _check_price(self, question: Question, judgment: Judgment) -> None:
        """A server's tokenizer is unknown, so plans are corrected by what it has charged."""
        if self._budget.limit and judgment.tokens:
            self._planned += self._backend.price([question])
            self._paid += judgment.tokens

    def _note_refusals(self, answers: Iterable[Judgment | Reply]) -> None:
        self.was_refused |= any((answer.missing or "").startswith(REFUSED) for answer in answers)

    def _look_up(
        self, frame: Frame, texts: dict[str, Text], criteria: Sequence[Criterion]
    ) -> tuple[Answered, Gaps]:
        by_id = {criterion.id: criterion for criterion in criteria}
        known = self._cache.judgments(self._id, frame.id, list(texts), list(by_id))
        for criterion in by_id.values():
            if isinstance(criterion, StatesCriterion):
                keys = [key for key in texts if (key, criterion.id) not in known]
                states = self._cache.load_states(self._id, frame.id, keys, criterion.states_id)
                known |= {(key, criterion.id): criterion.read(states[key]) for key in states}
        if len(known) == len(texts) * len(by_id):
            return known, {}
        return known, {
            key: (text, lacking)
            for key, text in texts.items()
            if (lacking := [by_id[id_] for id_ in by_id if (key, id_) not in known])
        }

    def _charge_cached(self, prices: Mapping[Any, int]) -> None:
        """An answer counts once, however often it is asked for."""
        tokens = sum(price for key, price in prices.items() if key not in self._counted)
        with self._budget.reserve(tokens):
            self._budget.charge(tokens)
        self._counted.update(prices)

    def _run(self, buy: Callable[[Sequence[str]], None], keys: Sequence[str], size: int) -> None:
        """On an error or an interrupt, let the requests in flight land, and start no others."""
        batches = (keys[at : at + size] for at in range(0, len(keys), size))
        if not (throttle := self._backend.throttle):
            # Torch gives each calling thread its own helpers, which would compete for the cores.
            for batch in batches:
                buy(batch)
            return
        running: set[Future[None]] = set()
        # It starts a thread only when none is idle.
        with ExitStack() as stack:
            stack.callback(throttle.stopping.clear)
            workers = stack.enter_context(ThreadPoolExecutor(len(keys)))
            try:
                while True:
                    room = max(0, throttle.limit - len(running))
                    running |= {workers.submit(buy, batch) for batch in islice(batches, room)}
                    if not running:
                        return
                    finished, running = wait(running, RECHECK_SECONDS, FIRST_COMPLETED)
                    for each in finished:
                        each.result()
            finally:
                throttle.stopping.set()
