"""Where a version of a rubric, and each of its criteria, came from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, Self

from rubricate.evaluators.criterion import Candidate
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.distillation import Tree
from rubricate.evaluators.errors import InputError, suggestion
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.mcts import path_to_root
from rubricate.evaluators.models import ModelIdentity
from rubricate.evaluators.repair.report import diff
from rubricate.evaluators.rubric import Rubric

Making = Literal["learned", "repaired", "migrated", "trained", "given"]
SHORT = 12
ORIGINS = {
    "overall": "always in the pool",
    "given": "from the rubric that was improved",
    "proposed": "proposed",
    "residual": "proposed from the largest errors",
    "discovered": "discovered in pairs",
    "stricter": "a stricter rewrite",
    "lenient": "a more lenient rewrite",
}


@dataclass(frozen=True)
class Row:
    """`row` is its place in the file at the time, and `text` a hash of its text."""

    id: str
    row: int
    label: float | None
    text: str


@dataclass(frozen=True)
class DataUse:
    """The training rows of one version of the data, and what was done with them."""

    use: str
    version: str
    source: str
    unit: str
    rows: list[Row]

    @classmethod
    def of(cls, use: str, data: Dataset) -> Self:
        train = data.only("train")
        cells = zip(train.rows["id", "row", "label"].rows(), train.marks, strict=True)
        rows = [Row(id_, row, label, mark) for (id_, row, label), mark in cells][
            :: data.brief.texts_per_case
        ]
        rows.sort(key=lambda row: row.row)
        return cls(use, data.version[:SHORT], data.source, data.brief.unit, rows)

    def __str__(self) -> str:
        return f"{len(self.rows)} {self.unit} of {self.source}, data version {self.version}"


@dataclass(frozen=True)
class CriterionOrigin:
    """`version` is the rubric that it was made for, and `parents` start with the nearest.

    `node` is where it entered that rubric's tree. `rows` are those that the proposer read, or, for
    a discovered criterion, the pairs that support it.
    """

    id: str
    aspect: str
    wording: str
    weight: float
    origin: str
    version: str
    parents: list[str] = field(default_factory=list)
    node: int | None = None
    rows: list[str] = field(default_factory=list)

    @property
    def summary(self) -> dict[str, str | int | None]:
        return {
            "aspect": self.aspect,
            "criterion": self.wording,
            "weight": f"{self.weight:.0%}",
            "origin": self.origin,
            "made for": self.version,
            "tree node": self.node,
            "parent criterion": " < ".join(self.parents),
            "from rows": ", ".join(self.rows),
        }


@dataclass(frozen=True)
class Lineage:
    """`parent` is that of the rubric which this one was repaired, migrated or trained from."""

    rubric: Rubric
    making: Making
    criteria: list[CriterionOrigin]
    created: datetime | None = None
    data: list[DataUse] = field(default_factory=list)
    proposer: ModelIdentity | None = None
    proposer_prompts: str | None = None
    promotions: list[str] = field(default_factory=list)
    parent: "Lineage | None" = None

    @property
    def version(self) -> str:
        return self.rubric.version

    @property
    def ancestry(self) -> Iterator["Lineage"]:
        """This one first."""
        yield self
        yield from self.parent.ancestry if self.parent else ()

    @property
    def facts(self) -> dict[str, str]:
        rubric, is_learned = self.rubric, self.making == "learned"
        origin = f" from {self.parent.version}" if self.parent else ""
        when = f" on {self.created:%Y-%m-%d %H:%M} UTC" if self.created else ""
        facts = {
            "Version": f"{self.version} of {rubric.name}, {self.making}{origin}{when}",
            **{f"{each.use.capitalize()} on": str(each) for each in self.data},
            "Judge": describe_model(rubric.judge),
            "Regression head": rubric.head and fingerprint(rubric.head.readout)[:SHORT],
            "Instruction": rubric.instruction,
            "Judge's prompts": rubric.frame.id[:SHORT],
            "Proposer": describe_model(self.proposer),
            "Proposer's prompts": self.proposer_prompts and self.proposer_prompts[:SHORT],
            "Tree node": is_learned and rubric.provenance and str(rubric.provenance.node),
            "Production": "; ".join(self.promotions),
        }
        return {name: fact for name, fact in facts.items() if fact}

    @property
    def summary(self) -> dict[str, str]:
        return {
            "version": self.version,
            "rubric": f"{self.rubric.name}, {self.making}",
            "made": f"{self.created:%Y-%m-%d %H:%M}" if self.created else "",
            "production": "; ".join(self.promotions),
        }

    def only(self, criterion: str) -> "Lineage":
        """`criterion` is an aspect, in any case, or the start of an id."""
        wanted = criterion.casefold()
        named = [c for c in self.criteria if c.aspect.casefold() == wanted]
        if not (found := named or [c for c in self.criteria if c.id.startswith(wanted)]):
            hint = suggestion(criterion, [c.aspect for c in self.criteria])
            raise InputError(f"Version {self.version} has no criterion {criterion!r}. {hint}")
        return replace(self, criteria=found)


@dataclass(frozen=True)
class Use:
    """A rubric that some data went into: directly, or `through` one of its ancestors."""

    lineage: Lineage
    through: str
    data: DataUse

    @property
    def summary(self) -> dict[str, str]:
        used = self.data.use if self.through == self.lineage.version else f"through {self.through}"
        return self.lineage.summary | {"used": used, "data version": self.data.version}


@dataclass(frozen=True)
class Difference:
    """From one version to another. The rows are ids, of the latest data that each was fitted to."""

    before: str
    after: str
    criteria: list[str]
    facts: dict[str, tuple[str, str]]
    added_rows: list[str]
    removed_rows: list[str]
    changed_rows: list[str]

    @classmethod
    def of(cls, before: Lineage, after: Lineage) -> Self:
        old, new = (_latest_rows(lineage) for lineage in (before, after))
        was, now = (each.facts | _settings(each.rubric) for each in (before, after))
        pairs = {name: (was.get(name, "none"), now.get(name, "none")) for name in was | now}
        return cls(
            before.version,
            after.version,
            diff(before.rubric, after.rubric),
            {name: pair for name, pair in pairs.items() if pair[0] != pair[1]},
            [id_ for id_ in new if id_ not in old],
            [id_ for id_ in old if id_ not in new],
            [id_ for id_ in new if old.get(id_, new[id_]) != new[id_]],
        )

    @property
    def lines(self) -> list[str]:
        changed = (
            f"{mark} {name}: {fact}"
            for name, pair in self.facts.items()
            for mark, fact in zip("-+", pair, strict=True)
        )
        rows = (
            f"  Training rows: {len(self.added_rows)} added, {len(self.removed_rows)} removed, "
            f"{len(self.changed_rows)} changed"
        )
        return [*changed, rows, *self.criteria]


def _latest_rows(lineage: Lineage) -> dict[str, tuple[float | None, str]]:
    rows = next((each.data[0].rows for each in lineage.ancestry if each.data), [])
    return {row.id: (row.label, row.text) for row in rows}


def _settings(rubric: Rubric) -> dict[str, str]:
    knots = ", ".join(f"{raw:.2f} to {score:.2f}" for raw, score in rubric.calibration)
    return {
        "Inputs": ", ".join(rubric.inputs),
        "Scale": str(list(rubric.scale)),
        "Calibration": knots or "none",
    }


def describe_model(model: ModelIdentity | None) -> str | None:
    """A server's model has no revision, so a hash of its identity tells two apart."""
    if not model:
        return None
    if model.base_url:
        return f"{model.model} at {model.base_url}, epoch {fingerprint(model)[:6]}"
    return f"{model.model}, revision {(model.revision or 'unknown')[:SHORT]}"


def origins(rubric: Rubric, origin: str, parent: Lineage | None = None) -> list[CriterionOrigin]:
    """A criterion that the parent has keeps its origin, and any other has this one."""
    inherited: Mapping[str, CriterionOrigin] = (
        {c.aspect: c for c in parent.criteria} if parent else {}
    )
    found = []
    for criterion, weight in zip(rubric.criteria, rubric.weights.tolist(), strict=True):
        id_, before = criterion.id[:SHORT], inherited.get(criterion.aspect)
        if before and before.id == id_:
            found.append(replace(before, weight=weight))
            continue
        parents = [before.wording, *before.parents] if before else []
        found.append(
            CriterionOrigin(
                id_, criterion.aspect, criterion.in_words, weight, origin, rubric.version, parents
            )
        )
    return found


def searched_origins(rubric: Rubric, tree: Tree, shown: Sequence[str]) -> list[CriterionOrigin]:
    """`shown` are the ids of the rows that the proposer read."""
    assert rubric.provenance
    path = path_to_root(tree.nodes, tree.nodes[rubric.provenance.node])
    entered = {node.action: tree.nodes.index(node) for node in path}

    def ancestors(candidate: Candidate) -> list[Candidate]:
        parent = candidate.parent and tree.trials[candidate.parent].candidate
        return [parent, *ancestors(parent)] if parent else []

    found = origins(rubric, "written in the task")
    for at, criterion in enumerate(rubric.criteria):
        if criterion.is_kept:
            continue
        candidate = tree.trials[criterion.id].candidate
        line = [candidate, *ancestors(candidate)]
        found[at] = replace(
            found[at],
            origin=ORIGINS[candidate.origin],
            parents=[parent.in_words for parent in line[1:]],
            node=entered[criterion.id],
            rows=[]
            if line[-1].origin in ("overall", "given")
            else list(line[-1].evidence or shown),
        )
    return found
