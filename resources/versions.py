"""Every version of every rubric that a home has stored, and the ways to name one."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.rubric import Rubric
from rubricate.resources.artifacts import Artifact, Draft
from rubricate.resources.home import Home
from rubricate.resources.production import PROMOTION
from rubricate.resources.rubrics import load_rubric, rubric_yaml

MIGRATED, TRAINED, IN_PRODUCTION = "migrated_rubric", "trained_rubric", "production:"
KINDS = ("rubric", "repaired_rubric", MIGRATED, TRAINED, PROMOTION)

Reference = Rubric | str | Path


def stored_rubric(artifact: Artifact) -> Rubric:
    return load_rubric(artifact.folder / "rubric.yaml")


def rubric_draft(rubric: Rubric) -> Draft:
    return Draft({"rubric.yaml": rubric_yaml(rubric).encode()})


def _describe_fit(rubric: Rubric) -> dict[str, str]:
    """`origin` and `calibration` identify a fit, and stay the same when the criteria are edited."""
    revision = rubric.judge.revision if rubric.training and rubric.judge else None
    parents = rubric.repaired_from, rubric.migrated_from
    return {
        "origin": fingerprint(rubric.fitted_to, rubric.provenance, parents, revision),
        "calibration": fingerprint(rubric.calibration),
        "hash": rubric.compute_fit_hash(),
    }


class Versions:
    def __init__(self, home: Home) -> None:
        self._home = home

    def load(self, reference: Reference) -> Rubric:
        """Read a rubric to score with. Raise if its fit is stale, or if it is a worse repair."""
        rubric = self.restore_fit_hash(self.read(reference))
        source = None if isinstance(reference, Rubric) else str(reference)
        rubric.require_unedited(source)
        rubric.require_accepted(source)
        return rubric

    def read(self, reference: Reference) -> Rubric:
        """A file; `production:NAME`; a task's name, for its latest; or the start of a version."""
        found = self._stored(reference) or reference
        return found if isinstance(found, Rubric) else load_rubric(Path(found).expanduser())

    def file(self, reference: Reference) -> Path:
        return self._home.registry.rubric_file(self._stored(reference) or reference)

    def restore_fit_hash(self, rubric: Rubric) -> Rubric:
        """If `rubric` has no `fit_hash` and this home stores its fit with other content, return a
        copy with that content's hash, for which `is_edited` is true."""
        is_fitted = rubric.fitted_to and (rubric.belongs_to_judge or rubric.rules)
        if rubric.fit_hash or not is_fitted:
            return rubric
        own, fits = _describe_fit(rubric), self._list_fits()
        keys = ["origin", "calibration"] if rubric.calibration else ["origin"]
        hashes = [fit["hash"] for fit in fits if all(fit[key] == own[key] for key in keys)]
        if not hashes or own["hash"] in hashes:
            return rubric
        return rubric.model_copy(update={"fit_hash": hashes[0]})

    def _list_fits(self) -> Iterator[dict[str, str]]:
        """Only of the artifacts that fitted a rubric: a given one may itself have been edited."""
        store, cache = self._home.artifacts, self._home.cache
        for kind in ("rubric", "repaired_rubric", MIGRATED, TRAINED):
            for artifact in store.all(kind):
                if kind == "rubric" and not artifact.manifest.inputs["tree"]:
                    continue
                # A repair without changes stores the rubric that it was given.
                source = kind == "repaired_rubric" and store.parent(artifact, "rubric")
                if source and self.version_in(source) == self.version_in(artifact):
                    continue
                if not (fit := cache.record("fit", key := artifact.manifest.version)):
                    cache.keep_record("fit", key, fit := _describe_fit(stored_rubric(artifact)))
                yield fit

    def keep(self, rubric: Rubric) -> Artifact:
        """Store one that came from elsewhere, so that what is made from it has a parent."""
        inputs = {"given": rubric.version, "tree": None}
        return self._home.artifacts.reuse_or_build(
            "rubric", inputs, [], lambda: rubric_draft(rubric)
        )

    @cached_property
    def holders(self) -> dict[str, list[Artifact]]:
        """By version, the artifacts that hold it, oldest first."""
        found: dict[str, list[Artifact]] = {}
        stored = (artifact for kind in KINDS for artifact in self._home.artifacts.all(kind))
        for artifact in sorted(stored, key=lambda artifact: artifact.manifest.created):
            found.setdefault(self.version_in(artifact), []).append(artifact)
        return found

    def version_in(self, artifact: Artifact) -> str:
        """Remembered, since reading YAML is slow."""
        cache, key = self._home.cache, artifact.manifest.version
        if not (version := cache.record("version", key)):
            cache.keep_record("version", key, version := stored_rubric(artifact).version)
        return str(version)

    def _stored(self, reference: Reference) -> Rubric | None:
        if not isinstance(reference, str) or Path(reference).is_file():
            return None
        if reference.startswith(IN_PRODUCTION):
            return self._home.production.require(reference.removeprefix(IN_PRODUCTION)).rubric
        if reference in self._home.registry.names():
            if not (latest := self._home.artifacts.current(reference, "rubric")):
                raise InputError(f"The task {reference} has no rubric yet. Learn one first.")
            return stored_rubric(latest)
        if not re.fullmatch("[0-9a-f]{6,12}", reference):
            return None
        if len(found := [v for v in self.holders if v.startswith(reference)]) != 1:
            raise InputError(
                f"{len(found)} stored rubrics have a version that starts with {reference}. "
                "`rubricate lineage` lists them all."
            )
        return stored_rubric(self.holders[found[0]][0])
