"""The in-process back end: a transformers model on the CPU or a CUDA device."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from rubricate.evaluators.budget import Budget
from rubricate.evaluators.models import TOO_LONG, Judgment, ModelIdentity, Reply, Request
from rubricate.evaluators.prompts import Question
from rubricate.evaluators.reply_text import after_reasoning
from rubricate.resources import forward
from rubricate.resources.answer_tokens import (
    LOW_MASS,
    AnswerTokens,
    continues_with_words,
    find_answer_tokens,
)
from rubricate.resources.backend import Answered, Asked
from rubricate.resources.cache import Cell
from rubricate.resources.hidden_states import StateRecorder
from rubricate.training.chat_model import Chat, load_weights
from rubricate.training.prefix_tree import SHARING_ARCHITECTURES, Tokens, common_length


@lru_cache(maxsize=1)
def _weights(folder: Path, identity: ModelIdentity) -> Any:
    """One model at a time, so that a large proposer leaves memory when the judge arrives."""
    release_weights()
    assert identity.precision
    model = load_weights(folder, identity.precision)
    # Once it has freed a block this large, glibc reuses smaller ones instead of mapping each anew.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def release_weights() -> None:
    _weights.cache_clear()
    torch.cuda.empty_cache()


class EmbeddedModel:
    """Loads its weights only once it has to answer."""

    def __init__(self, folder: Path, identity: ModelIdentity) -> None:
        self._folder, self.identity = folder, identity
        self._answer_tokens: dict[tuple[str, ...], AnswerTokens] = {}

    def price(self, questions: Sequence[Question]) -> int:
        return sum(self._prices(self._encode_questions(questions)))

    def answer(self, asked: Asked, budget: Budget) -> Iterator[Answered]:
        """Whole texts are yielded, so that a resumed run pays for no prefix twice."""
        rows: dict[Cell, Tokens] = {}
        prices: dict[Cell, int] = {}
        for text, questions in asked.items():
            encoded = zip(questions, self._encode_questions(list(questions.values())), strict=True)
            fitting = {(text, id_): row for id_, row in encoded if len(row) <= self._chat.context}
            if too_long := [(text, id_) for id_ in questions if (text, id_) not in fitting]:
                yield dict.fromkeys(too_long, Judgment(missing=TOO_LONG))
            if fitting:
                rows |= fitting
                prices.update(zip(fitting, self._prices(list(fitting.values())), strict=True))
        if not rows:
            return
        cells, due = list(rows), Counter(text for text, _ in rows)
        answers = [self._answers(asked[text][id_].answers) for text, id_ in cells]
        # Where the prompt ends in a space that the model did not choose, its choice is read too.
        forced = [index for index, tokens in enumerate(answers) if tokens.prefix]
        sequences = [*(rows[cells[index]][:-1] for index in forced), *rows.values()]
        declined: set[int] = set()
        spans = {
            index: self._chat.find_input_tokens(question.prompt, question.pooled_input)
            for index, (text, id_) in enumerate(cells, len(forced))
            if (question := asked[text][id_]).pooled_input
        }
        recorder = StateRecorder(spans)
        passes = forward.shared_passes if self._can_share else forward.padded_passes
        found: defaultdict[str, Answered] = defaultdict(dict)
        answer_ids = sorted(set(chain.from_iterable(tokens.primary for tokens in answers)))
        with budget.reserve(sum(prices.values())), forward.exact_logits(self._model, answer_ids):
            for finished in passes(self._model, sequences, recorder):
                for number, logits in sorted(finished.items()):
                    if (at := number - len(forced)) < 0:
                        if continues_with_words(logits, self._chat.tokenizer):
                            declined.add(forced[number])
                        continue
                    text, _ = cell = cells[at]
                    if number in spans:
                        judgment = Judgment(states=recorder.pop_states(number))
                    else:
                        judgment = LOW_MASS if at in declined else answers[at].read_judgment(logits)
                    found[text][cell] = replace(judgment, tokens=prices[cell])
                    if len(found[text]) == due[text]:
                        budget.charge(sum(judgment.tokens for judgment in found[text].values()))
                        yield found.pop(text)

    def write(self, requests: Sequence[Request], budget: Budget) -> list[Reply]:
        prompts = self._chat.encode([request.prompt for request in requests])
        replies = [Reply(missing=TOO_LONG)] * len(requests)
        needs = [len(p) + request.max_tokens for p, request in zip(prompts, requests, strict=True)]
        if fitting := [at for at, need in enumerate(needs) if need <= self._chat.context]:
            with budget.reserve(sum(needs[at] for at in fitting)):
                written = forward.generate(
                    self._model,
                    self._chat.tokenizer,
                    [prompts[at] for at in fitting],
                    [requests[at] for at in fitting],
                )
                for at, tokens in zip(fitting, written, strict=True):
                    replies[at] = self._reply(requests[at], prompts[at], tokens)
                    budget.charge(replies[at].tokens)
        return replies

    def _reply(self, request: Request, prompt: Tokens, written: Tokens) -> Reply:
        tokenizer, visible = self._chat.tokenizer, written
        # Decoding drops special tokens, which would leave reasoning between them undelimited.
        if set(written) & self._chat.special_ids:
            marked = tokenizer.decode(written)
            if (answer := after_reasoning(marked)) != marked:
                visible = tokenizer.encode(answer, add_special_tokens=False)
        # Decoded with the token before it, since some tokenizers drop a leading space.
        before, whole = tokenizer.batch_decode(
            [prompt[-1:], prompt[-1:] + visible], skip_special_tokens=True
        )
        text = request.prompt.opening + whole.removeprefix(before)
        cut_off = len(written) >= request.max_tokens
        return Reply(text.strip(), cut_off, tokens=len(prompt) + len(written))

    @property
    def _model(self) -> Any:
        return _weights(self._folder, self.identity)

    @cached_property
    def _chat(self) -> Chat:
        return Chat(self.identity.model, self._folder)

    @property
    def _can_share(self) -> bool:
        return self._chat.config.model_type in SHARING_ARCHITECTURES

    def _prices(self, sequences: Sequence[Tokens]) -> list[int]:
        """What each adds to the text's own prefix tree, with the trunk dealt out evenly.

        What texts share is not taken off, or a price would depend on the rest of the batch.
        A repeated sequence is computed once, so its repeats are free.
        """
        distinct = list(dict.fromkeys(map(tuple, sequences)))
        unpaid = dict(zip(distinct, self._price_distinct(list(map(list, distinct))), strict=True))
        return [unpaid.pop(tuple(sequence), 0) for sequence in sequences]

    def _price_distinct(self, sequences: Sequence[Tokens]) -> list[int]:
        if not self._can_share:
            return list(map(len, sequences))
        trunk, prices = common_length(sequences), [0] * len(sequences)
        part, spare = divmod(trunk, len(sequences))
        before = sequences[0][:trunk]
        for at in sorted(range(len(sequences)), key=sequences.__getitem__):
            own = len(sequences[at]) - common_length([before, sequences[at]])
            prices[at], before = own + part + (at < spare), sequences[at]
        return prices

    def _encode_questions(self, questions: Sequence[Question]) -> list[Tokens]:
        prompts = self._chat.encode([question.prompt for question in questions])
        return [
            tokens + self._answers(question.answers).prefix
            for tokens, question in zip(prompts, questions, strict=True)
        ]

    def _answers(self, answers: tuple[str, ...]) -> AnswerTokens:
        if answers not in self._answer_tokens:
            tokenizer, name = self._chat.tokenizer, self.identity.model
            self._answer_tokens[answers] = find_answer_tokens(tokenizer, answers, name)
        return self._answer_tokens[answers]
