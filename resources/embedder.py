"""A sentence-embedding model, in process and behind the cache."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.metrics import Floats
from rubricate.resources.cache import Cache
from rubricate.resources.extras import require_extra
from rubricate.resources.weights import locate

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


class SentenceEmbedder:
    def __init__(self, name: str | None, cache: Cache) -> None:
        require_extra("local", "Learning from pairs, which embeds in this process,")
        self._name, self._folder, self.revision = locate(
            name or DEFAULT_EMBEDDER, cache, subfolders=True
        )
        self._cache = cache
        self._known: dict[str, list[float]] = {}

    def embed(self, sentences: Sequence[str]) -> Floats:
        keys = {s: fingerprint(self.revision, s) for s in sentences if s not in self._known}
        self._known |= {s: v for s, key in keys.items() if (v := self._cache.record("vector", key))}
        if lacking := [sentence for sentence in keys if sentence not in self._known]:
            vectors = self._model.encode(
                lacking, normalize_embeddings=True, show_progress_bar=False
            )
            for sentence, vector in zip(lacking, vectors.astype(float).round(6), strict=True):
                self._known[sentence] = vector.tolist()
                self._cache.keep_record("vector", keys[sentence], self._known[sentence])
        return np.array([self._known[sentence] for sentence in sentences])

    @cached_property
    def _model(self) -> Any:
        import transformers
        from sentence_transformers import SentenceTransformer

        from rubricate.training.chat_model import require_complete_weights

        transformers.logging.disable_progress_bar()
        try:
            model = SentenceTransformer(str(self._folder), model_kwargs={"use_safetensors": True})
        except (OSError, ValueError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise ModelError(
                f"Cannot load {self._name}: {cause} Choose a sentence-transformers model."
            ) from None
        # sentence-transformers does not pass on which parameters it left at random values.
        encoder: Any = model.transformers_model
        if encoder is not None:
            _, report = type(encoder).from_pretrained(
                encoder.name_or_path, use_safetensors=True, output_loading_info=True
            )
            # Embeddings do not use the pooler, so many checkpoints omit it.
            missing = [name for name in report["missing_keys"] if not name.startswith("pooler.")]
            require_complete_weights(self._folder, report | {"missing_keys": missing})
        return model
