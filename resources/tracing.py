"""Reading lineage from the artifacts' manifests. They never change, whatever the data does."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.distillation import Tree
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.lineage import DataUse, Lineage, Making, Use, origins, searched_origins
from rubricate.evaluators.models import ModelIdentity
from rubricate.evaluators.proposer import Pool
from rubricate.evaluators.rubric import Rubric
from rubricate.resources.artifacts import Artifact
from rubricate.resources.formats import read_dataset
from rubricate.resources.home import Home
from rubricate.resources.readers import read_table
from rubricate.resources.versions import MIGRATED, TRAINED, Versions, stored_rubric

SEARCHES, POOLS = ("mcts_tree", "selected_criteria"), ("sub_rule_pool", "discovered_criteria")
DERIVED: dict[str, Making] = {
    "repaired_rubric": "repaired",
    MIGRATED: "migrated",
    TRAINED: "trained",
}


class Tracer:
    def __init__(self, home: Home) -> None:
        self._home, self._store, self.versions = home, home.artifacts, Versions(home)
        self._read: dict[str, Dataset] = {}

    def trace(self, rubric: Rubric, holder: Artifact | None = None) -> Lineage:
        """A rubric that was made elsewhere, or by hand, has only what its file says.

        `holder` is an artifact that has it. If that one made it, no other is read.
        """
        is_learned = holder and holder.manifest.inputs.get("tree")
        maker = holder if is_learned else self._maker(rubric.version)
        if not maker:
            lineage = Lineage(rubric, "given", origins(rubric, "given"))
        elif maker.manifest.kind == "rubric":
            lineage = self._learned(rubric, maker)
        else:
            lineage = self._derived(rubric, maker)
        created = maker.manifest.created if maker else None
        return replace(lineage, created=created, promotions=self._promoted.get(rubric.version, []))

    def everything(self) -> Iterator[Lineage]:
        """Newest first. One whose artifacts were partly deleted has only what its file says."""
        for held in reversed(self.versions.holders.values()):
            rubric = stored_rubric(held[0])
            try:
                yield self.trace(rubric)
            except InputError:
                yield Lineage(rubric, "given", origins(rubric, "given"))

    def uses(self, data: str | None, row: str | None = None) -> Iterator[Use]:
        """The rubrics that some data, or its row of this id, went into. Newest first.

        `data` is the start of a data version, or a file: under its old name, or holding any of
        the training texts.
        """
        cells = _cells(data) if data and Path(data).exists() else set()

        def is_meant(use: DataUse) -> bool:
            if row is not None and all(each.id != row for each in use.rows):
                return False
            if data is None or use.version.startswith(data) or _same_place(use.source, data):
                return True
            texts = self._read[use.version].only("train").texts
            return any({cell for _, cell in text if cell} <= cells for text in texts)

        is_known = data is None or bool(cells)
        for lineage in self.everything():
            used = ((each.version, use) for each in lineage.ancestry for use in each.data)
            if found := next((pair for pair in used if is_meant(pair[1])), None):
                is_known = True
                yield Use(lineage, *found)
        if not is_known and row is None:
            raise InputError(f"{data} is neither a file nor data that a stored rubric has used.")

    def _maker(self, version: str) -> Artifact | None:
        """The artifact that made it, of all those that hold a copy."""
        for artifact in self.versions.holders.get(version, ()):
            manifest, source = artifact.manifest, self._store.parent(artifact, "rubric")
            if manifest.kind == "rubric" and manifest.inputs["tree"]:
                return artifact
            if manifest.kind in DERIVED and source and self.versions.version_in(source) != version:
                return artifact
        return None

    def _learned(self, rubric: Rubric, maker: Artifact) -> Lineage:
        search = self._parent(maker, *SEARCHES)
        tree, pool = search.read("tree.json", Tree), self._parent(search, *POOLS)
        data = [self._use("fitted", maker)]
        if tree.start:
            data.append(self._use("searched", self._parent(search, *SEARCHES)))
        proposed = self._use("proposed", pool)
        if proposed.version not in (each.version for each in data):
            data.append(proposed)
        rows = self._read[proposed.version]
        ids = dict(zip(rows.texts, rows.rows["id"], strict=True))
        shown = [ids.get(example.text, "") for example in pool.read("pool.json", Pool).examples]
        return Lineage(
            rubric,
            "learned",
            searched_origins(rubric, tree, list(filter(None, shown))),
            data=data,
            proposer=tree.proposer,
            proposer_prompts=pool.manifest.inputs["prompts"],
        )

    def _derived(self, rubric: Rubric, maker: Artifact) -> Lineage:
        making = DERIVED[maker.manifest.kind]
        parent, proposer = self.trace(stored_rubric(self._parent(maker, "rubric"))), None
        if making == "repaired":
            *_, proposer, _writer, _verifier = maker.manifest.inputs["models"]
        origin = "written by a repair" if making == "repaired" else "from a high-value rule"
        return Lineage(
            rubric,
            making,
            origins(rubric, origin, parent),
            data=[self._use("trained" if making == "trained" else "fitted", maker)],
            proposer=ModelIdentity(**proposer) if proposer else None,
            parent=parent,
        )

    def _parent(self, child: Artifact, *kinds: str) -> Artifact:
        if not (parent := self._store.parent(child, *kinds)):
            raise InputError(f"The {kinds[0]} behind {child.folder} has been deleted. Restore it.")
        return parent

    def _use(self, use: str, artifact: Artifact) -> DataUse:
        """Training keeps its own rows, which are more than the search's."""
        data = read_dataset(self._parent(artifact, "ruae_prompts", "dataset"))
        found = DataUse.of(use, data)
        self._read[found.version] = data
        return found

    @cached_property
    def _promoted(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self._home.production.names():
            history = self._home.production.history(name)
            for entry in history:
                state = "now" if entry is history[-1] else "earlier"
                line = f"{name}, entry {entry.number} ({state})"
                found.setdefault(entry.decision.version, []).append(line)
        return found


def _same_place(one: str, other: str) -> bool:
    return one == other or Path(one).resolve() == Path(other).resolve()


def _cells(source: str) -> set[str]:
    table = read_table(source)
    return {cell for text in table.texts(table.rows.columns) for _, cell in text}
