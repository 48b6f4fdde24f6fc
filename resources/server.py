"""The back end for any OpenAI-compatible server. It finds out by asking what the server can do."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from rubricate.evaluators.answers import UNREADABLE
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.model_names import is_same_model, split_version
from rubricate.evaluators.models import (
    SERVER_CACHE_VERSION,
    TOO_LONG,
    Judgment,
    ModelIdentity,
    Reply,
    Request,
)
from rubricate.evaluators.preflight import planned_tokens
from rubricate.evaluators.prompts import Frame, Prompt, Question, Templates
from rubricate.evaluators.reply_text import after_reasoning
from rubricate.resources.backend import Answered, Asked
from rubricate.resources.cache import Cache
from rubricate.resources.endpoint import Endpoint, RefusedError, WrongModelError, may_be_billed
from rubricate.resources.model_changes import ChangeDetector
from rubricate.resources.replies import Completion, read_first_distribution, read_judgment
from rubricate.resources.settings import ModelSpec
from rubricate.resources.spending import Allowance, Meter
from rubricate.resources.truncation import TruncationDetector

# Tokens allowed for an answer: with a few words around it, after an explanation, or after
# reasoning. One token could not tell 1 from 10.
ROOMS = (16, 256, 4096)
# The most that a chat template is expected to add to a message.
TEMPLATE_TOKENS = 128

CANARIES = [
    Frame("Judge the sentence below.", Templates()).question((("sentence", sentence),), criterion)
    for sentence, criterion in [
        ("The soup was cold, but the waiter was kind.", Criterion(aspect="Warmth")),
        ("Me and him goes their yesterday.", Criterion(aspect="Grammar")),
        ("Water boils at a lower temperature on a mountain.", Criterion(aspect="Accuracy")),
        ("Perhaps.", Criterion(aspect="Use", kind="yes_no", description="Is it a full answer?")),
    ]
]


@dataclass(frozen=True)
class Dialect:
    """How requests are put to one server."""

    # Reasoning models refuse `max_tokens` and `temperature`.
    reasoning: bool
    logprobs: bool
    # The reply is begun for the model: by a last assistant message, with vLLM's flags or without.
    opening: str | None
    room: int = ROOMS[0]

    def request(self, prompt: Prompt, room: int, temperature: float = 0.0) -> dict[str, Any]:
        request: dict[str, Any] = {"messages": [{"role": "user", "content": prompt.message}]}
        if self.opening and prompt.opening:
            request["messages"].append({"role": "assistant", "content": prompt.opening})
            if self.opening == "flags":
                request |= {"continue_final_message": True, "add_generation_prompt": False}
        if self.reasoning:
            return request | {"max_completion_tokens": room}
        return request | {"max_tokens": room, "temperature": temperature}


class ServerBackend:
    judge_batch = write_batch = 1

    def __init__(self, spec: ModelSpec, cache: Cache, allowance: Allowance) -> None:
        assert spec.base_url
        endpoint, model = Endpoint(spec.base_url, spec.key, spec.concurrency), spec.model
        self._endpoint, self.throttle = endpoint, endpoint.throttle
        self._meter, probe = Meter(cache, allowance, spec.price), Budget(allowance.tokens)
        served = endpoint.served_models()
        if not model and len(served) != 1:
            raise ModelError(f"Name one of the models at {endpoint.base_url} with --model.")
        self._model = model or served[0]
        self.change_detector = ChangeDetector(cache.location)
        self._truncation_detector = TruncationDetector()

        # Every reply's `model` must match these. While it is empty, the names are only counted.
        self._served_names: frozenset[str] = frozenset()
        self._name_counts: Counter[str] = Counter()
        self._dialect, canaries = self._probe(probe)
        served_model = self._choose_served_model()
        self._served_names = frozenset([served_model])
        if not all(is_same_model(name, served_model) for name in self._name_counts):
            self._dialect, canaries = self._probe(probe)
        self.probe_tokens = probe.used
        self._reply_tokens = max(
            j.tokens - planned_tokens(q.prompt) for j, q in zip(canaries, CANARIES, strict=True)
        )
        observed = ModelIdentity(
            backend="server",
            model=self._model,
            base_url=endpoint.base_url,
            mode="probabilities" if self._dialect.logprobs else "text",
            dialect=fingerprint(replace(self._dialect, room=0))[:8],
            cache_version=SERVER_CACHE_VERSION,
        )
        answers = tuple(judgment.probabilities for judgment in canaries)
        # Not in the endpoint's key, since one model may be served under several names.
        fields = {"served_model": None if served_model == self._model else served_model}
        self.identity = cache.epoch(
            fingerprint(observed), observed.model_copy(update=fields | {"canaries": answers})
        )
        self._served_names |= {self.identity.served_model or self._model}

    def price(self, questions: Sequence[Question]) -> int:
        return sum(
            planned_tokens(question.prompt) + max(1, self._reply_tokens) for question in questions
        )

    def answer(self, asked: Asked, budget: Budget) -> Iterator[Answered]:
        """One at a time, so that each finds the text in the server's prefix cache."""
        for text, questions in asked.items():
            for id_, question in questions.items():
                try:
                    judgment, _, reply = self._ask(question, self._dialect, budget)
                    self._require_whole_prompt(question.prompt, reply, budget)
                except RefusedError as error:
                    judgment = Judgment(missing=TOO_LONG if error.too_long else str(error))
                yield {(text, id_): judgment}

    def write(self, requests: Sequence[Request], budget: Budget) -> list[Reply]:
        [request] = requests
        thinks = self._dialect.room == ROOMS[-1]
        room = request.max_tokens + (ROOMS[-1] if thinks else 0)
        options = self._dialect.request(request.prompt, room, request.temperature)
        try:
            reply, tokens = self._send(
                request.prompt, room, options | {"seed": request.seed}, budget
            )
            self._require_whole_prompt(request.prompt, reply, budget)
        except RefusedError as error:
            return [Reply(missing=TOO_LONG if error.too_long else str(error))]
        text, opening = after_reasoning(reply.text), request.prompt.opening
        # llama.cpp repeats the opening in its reply, and vLLM does not.
        if self._dialect.opening and not text.lstrip().startswith(opening):
            text = opening + text
        missing = None if text.strip() else "the reply was empty"
        return [Reply(text.strip(), reply.cut_off, missing, tokens)]

    def _ask(
        self, question: Question, dialect: Dialect, budget: Budget
    ) -> tuple[Judgment, Dialect, Completion]:
        """Ask with more room while the reply is cut off before its answer; say what it took."""
        prompt = question.prompt
        if prompt.opening and question.answers[0].isdigit():
            # Most tokenizers split a digit from the space before it.
            prompt = replace(prompt, opening=f"{prompt.opening} ")
        spent = 0
        for room in ROOMS[ROOMS.index(dialect.room) :]:
            options = dialect.request(prompt, room)
            if dialect.logprobs:
                options |= {"logprobs": True, "top_logprobs": 20}
            reply, tokens = self._send(prompt, room, options, budget)
            spent += tokens
            judgment = read_judgment(reply, question, dialect.logprobs)
            # A paragraph that holds no answer is a refusal or a ramble; only reasoning needs more.
            rambling = room > ROOMS[0] and after_reasoning(reply.text).strip()
            if judgment != UNREADABLE or not reply.cut_off or rambling:
                break
        return replace(judgment, tokens=spent), replace(dialect, room=room), reply

    def _require_whole_prompt(self, prompt: Prompt, reply: Completion, budget: Budget) -> None:
        """The probes count against `budget`, but are no part of the answer's price."""

        def count_tokens(probe: Prompt) -> int:
            # A reasoning model may refuse a limit that ends before its reasoning does.
            limit = self._dialect.room if self._dialect.reasoning else ROOMS[0]
            options = self._dialect.request(probe, limit)
            completion, tokens = self._send(probe, limit, options, budget)
            budget.record_check(tokens)
            self.probe_tokens += tokens
            return completion.prompt_tokens or 0

        if self._truncation_detector.is_truncated(prompt, reply.prompt_tokens, count_tokens):
            raise RefusedError(TOO_LONG)

    def _choose_served_model(self) -> str:
        """Of the canaries' names: the requested model's if present, else the most frequent, in
        the form with a version if there is one."""
        names = [name for name, _ in self._name_counts.most_common()] or [self._model]
        primary = next((name for name in names if is_same_model(name, self._model)), names[0])
        variants = (name for name in names if is_same_model(name, primary))
        return next((name for name in variants if split_version(name)[1]), primary)

    def _require_served_model(self, name: str | None) -> None:
        if not name or name in self._served_names:
            return
        if not self._served_names:
            self._name_counts[name] += 1
        elif conflicts := [each for each in self._served_names if not is_same_model(name, each)]:
            raise WrongModelError(
                f"The server at {self._endpoint.base_url} began the run with {min(conflicts)} "
                f"and now answers with {name}, whose replies were discarded. Turn off its fallback "
                "to other models, then run again: every earlier answer is kept."
            )
        else:
            self._served_names |= {name}

    def _send(
        self, prompt: Prompt, room: int, options: dict[str, Any], budget: Budget
    ) -> tuple[Completion, int]:
        def used(reply: Completion) -> int:
            return reply.tokens or planned_tokens(Prompt(prompt.message + reply.text))

        def metered(send: Callable[[], Completion]) -> Completion:
            with self._meter.billing(prompt.size + TEMPLATE_TOKENS, room) as bill:
                try:
                    reply = send()
                except Exception as error:
                    if may_be_billed(error):
                        bill(planned_tokens(prompt), room)
                    raise
                read = reply.prompt_tokens or max(0, used(reply) - room)
                bill(read, used(reply) - read)
                self._require_served_model(reply.model)
                return reply

        with budget.reserve(prompt.size + TEMPLATE_TOKENS + room):
            reply = self._endpoint.complete({"model": self._model, **options}, metered)
            budget.charge(used(reply))
        return reply, used(reply)

    def _probe(self, budget: Budget) -> tuple[Dialect, list[Judgment]]:
        """The most capable dialect in which the canary prompts get readable answers."""
        # A passing refusal must not pick a lesser dialect, which would count as another judge.
        ask = retry(
            retry=retry_if_exception_type(RefusedError), stop=stop_after_attempt(2), reraise=True
        )(self._ask)
        refusal = unreadable = ""
        for reasoning, logprobs, opening in product(
            (False, True), (True, False), ("flags", "message", None)
        ):
            dialect = Dialect(reasoning, logprobs, opening, ROOMS[-1 if reasoning else 0])
            judgments, is_readable = [], False
            try:
                for canary in CANARIES:
                    judgment, extended_dialect, reply = ask(canary, dialect, budget)
                    if not judgment.missing:
                        dialect, is_readable = extended_dialect, True
                    elif logprobs and judgment.missing == UNREADABLE.missing:
                        # A small model may go on to "1, 2, 3", and its distribution still
                        # identifies it.
                        judgment = read_first_distribution(reply, canary)
                    if judgment.missing:
                        # A fault of the logprobs is no cause, since text is tried next.
                        if not (unreadable or logprobs):
                            unreadable = f"{judgment.missing} (it was {reply.text[:200]!r})"
                        break
                    judgments.append(judgment)
                if is_readable and len(judgments) == len(CANARIES):
                    return dialect, judgments
            except RefusedError as error:
                refusal = refusal or str(error)
        raise ModelError(
            f"{self._model} at {self._endpoint.base_url} could not answer a simple test question: "
            f"{unreadable or refusal}. Check the model's name, or choose another chat model."
        )
