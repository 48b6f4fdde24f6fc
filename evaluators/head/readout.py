"""The head as a rubric stores it, and as a judge is asked for it."""

from base64 import b64decode, b64encode
from functools import cached_property
from typing import Self

import numpy as np
import scipy
from pydantic import Field, field_validator

from rubricate.evaluators.calibration import Knots
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.fitting import Fit
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.models import Judgment, ModelIdentity
from rubricate.evaluators.schema import Record, Scale
from rubricate.evaluators.task import Pooling, Task

# Of stored states and coefficients. Some models' activations overflow float16.
STATE_DTYPE = np.dtype("<f4")
# Part of every cache key of states. Increase it when the layers or the pooling change.
STATES_VERSION = 1


def has_states(judge: ModelIdentity) -> bool:
    return judge.backend == "embedded"


def get_headless_reason(task: Task, judge: ModelIdentity) -> str | None:
    """Why no head is fitted for this task and judge, or None if one is."""
    if task.head == "none":
        return "The task sets `head: none`."
    if not task.search.fit:
        return "The task's search fits nothing to the labels."
    return None if has_states(judge) else "A server gives no hidden states."


class Readout(Record):
    """The logistic function of `bias` plus the dot product of the states and `coefficients`,
    which are little-endian float32 values in base64."""

    bias: float
    coefficients: str = Field(min_length=1, repr=False)

    @field_validator("coefficients")
    @classmethod
    def _check_encoding(cls, coefficients: str) -> str:
        if not np.isfinite(np.frombuffer(b64decode(coefficients), STATE_DTYPE)).all():
            raise ValueError("a coefficient is not finite; restore the file, or delete `head`")
        return coefficients

    @classmethod
    def from_vector(cls, coefficients: Floats, bias: float) -> Self:
        encoded = b64encode(coefficients.astype(STATE_DTYPE).tobytes()).decode()
        return cls(bias=round(bias, 6), coefficients=encoded)

    @property
    def vector(self) -> Floats:
        return np.frombuffer(b64decode(self.coefficients), STATE_DTYPE).astype(float)

    def predict(self, states: Floats) -> Floats:
        """A value between 0 and 1 for each row of `states`."""
        return np.asarray(scipy.special.expit(states @ self.vector + self.bias)).round(6)


class Head(Record):
    """The score is `calibration` of a mean that gives `weight` to the readout and the rest to the
    criteria's own score. `frame_id` identifies the prompts that the readout was fitted under."""

    weight: float = Field(gt=0, le=1)
    pooling: Pooling = "mean"
    calibration: Knots = Field(min_length=1)
    frame_id: str = ""
    readout: Readout

    def predict(self, criteria_scores: Floats, readouts: Floats) -> Floats:
        """Both arguments run from 0 to 1."""
        fit = Fit(np.array([1 - self.weight, self.weight]), self.calibration, self.pooling)
        return fit.predict(np.column_stack([criteria_scores, readouts]))


class StatesCriterion(Criterion):
    """Asks for hidden states at the prompt of the no-rubric baseline, so the two share a pass.

    The judgment holds the states; or, with a `readout`, only its value, which is far smaller.
    """

    readout: Readout | None = None

    @classmethod
    def for_scale(cls, label_scale: Scale, readout: Readout | None = None) -> Self:
        return cls(**Criterion.plain(label_scale).model_dump(), readout=readout)

    @cached_property
    def states_id(self) -> str:
        return fingerprint("states", STATES_VERSION, self.bare().id)

    @cached_property
    def id(self) -> str:
        return fingerprint(self.states_id, self.readout) if self.readout else self.states_id

    def read(self, judgment: Judgment) -> Judgment:
        """Turn a back end's answer into this criterion's. A readout's `score` is its value."""
        if judgment.missing:
            return judgment
        states = np.frombuffer(judgment.states, STATE_DTYPE)
        if not len(states) or (self.readout and len(states) != len(self.readout.vector)):
            return Judgment(missing="the judge lacks the hidden states that the head reads")
        if not np.isfinite(states).all():
            return Judgment(missing="the model's hidden states were not numbers")
        if not self.readout:
            return judgment
        value = float(self.readout.predict(states.astype(float)))
        return Judgment((round(1 - value, 6), value), tokens=judgment.tokens)
