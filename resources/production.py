"""Which rubric is in production for each task, and which were before it."""

import getpass
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from pydantic_core import to_json

from rubricate.evaluators.errors import InputError, suggestion
from rubricate.evaluators.models import ModelIdentity
from rubricate.evaluators.production.comparison import Comparison
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.schema import Record, Scale
from rubricate.resources.artifacts import Artifact, ArtifactStore, Draft
from rubricate.resources.registry import Registration, plain_value
from rubricate.resources.rubrics import load_rubric
from rubricate.resources.settings import ModelSpec

PROMOTION, REAUDIT, PROMOTION_FILE = "promotion", "production_audit", "promotion.json"


class Decision(Record):
    """Why a version went into production. `restores` numbers the entry that a rollback went to.

    It keeps the task and the judge as they were named, so that no later `learn` can change them.
    """

    version: str
    by: str
    registration: Registration
    judge: ModelSpec
    identity: ModelIdentity
    comparison: Comparison | None = None
    override: str | None = None
    restores: int | None = None
    # The label values that the ends of the rubric's scale stand for. None is the reference set's.
    score_range: Scale | None = None


@dataclass(frozen=True)
class Promotion:
    """One entry of a history. Its artifact holds the rubric, the reference set and the baseline."""

    artifact: Artifact

    @property
    def name(self) -> str:
        return str(self.artifact.manifest.inputs["name"])

    @property
    def number(self) -> int:
        return int(self.artifact.manifest.inputs["number"])

    @property
    def at(self) -> datetime:
        return self.artifact.manifest.created

    @property
    def rubric_path(self) -> Path:
        return self.artifact.folder / "rubric.yaml"

    @cached_property
    def rubric(self) -> Rubric:
        return load_rubric(self.rubric_path)

    @cached_property
    def decision(self) -> Decision:
        return self.artifact.read(PROMOTION_FILE, Decision)

    @property
    def reason(self) -> str:
        decision = self.decision
        if not decision.comparison:
            return f"Rolled back to entry {decision.restores}."
        override = f" Overridden: {decision.override}" if decision.override else ""
        return decision.comparison.verdict + override

    @property
    def summary(self) -> dict[str, str | int]:
        return {
            "entry": self.number,
            "version": self.decision.version,
            "judge": self.decision.identity.model,
            "at": f"{self.at:%Y-%m-%d %H:%M} UTC",
            "by": self.decision.by,
            "reason": self.reason,
        }


class Production:
    """Entries are artifacts, keyed by name and number, so none is ever replaced or lost."""

    def __init__(self, artifacts: ArtifactStore) -> None:
        self._artifacts = artifacts

    def names(self) -> list[str]:
        return [name for name in self._artifacts.tasks() if self._entry(name, 1)]

    def history(self, name: str) -> list[Promotion]:
        entries: list[Promotion] = []
        while entry := self._entry(name, len(entries) + 1):
            entries.append(entry)
        return entries

    def current(self, name: str) -> Promotion | None:
        return next(reversed(self.history(name)), None)

    def require(self, name: str) -> Promotion:
        if not (current := self.current(name)):
            known = self.names()
            hint = suggestion(name, known) if known else "Promote one with `rubricate promote`."
            raise InputError(f"No rubric is in production as {name!r}. {hint}")
        return current

    def add(
        self,
        name: str,
        after: Promotion | None,
        decision: Decision,
        files: Mapping[str, bytes | Path],
    ) -> Promotion:
        """`after` is the entry that the decision was made against, which must still be the last."""
        draft = Draft({**files, PROMOTION_FILE: to_json(decision, fallback=plain_value)})
        inputs = {"name": name, "number": after.number + 1 if after else 1}
        # First, so that `names` finds an entry however soon after it the process dies.
        self._artifacts.write_note("", "current", name, "in production")
        artifact = self._artifacts.reuse_or_build(PROMOTION, inputs, [], lambda: draft)
        if artifact.reused:
            raise InputError(
                f"Another promotion of {name} came first. Run again, to compare with it."
            )
        return Promotion(artifact)

    def roll_back(self, name: str, to: int | None) -> Promotion:
        """By default to what was in production before the current version first was."""
        current, history = self.require(name), self.history(name)

        def origin(number: int) -> int:
            return history[number - 1].decision.restores or number

        if to is None and not (to := origin(current.number) - 1):
            raise InputError(f"Nothing was in production as {name!r} before this version.")
        if not 1 <= to < current.number:
            raise InputError(f"{name} has no earlier entry {to}. See `rubricate history {name}`.")
        target = history[origin(to) - 1]
        decision = target.decision.model_copy(
            update={
                "by": whoever(),
                "comparison": None,
                "override": None,
                "restores": target.number,
            }
        )
        stored = (f for f in target.artifact.folder.iterdir() if f.name != "manifest.json")
        return self.add(name, current, decision, {f.name: f.read_bytes() for f in stored})

    def _entry(self, name: str, number: int) -> Promotion | None:
        artifact = self._artifacts.find(PROMOTION, {"name": name, "number": number})
        return Promotion(artifact) if artifact else None


def whoever() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
