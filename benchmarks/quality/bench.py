"""One task of the benchmark: its rows, its judge, and the rubrics that are learned from it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import rubricate
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.distillation import Tree
from rubricate.resources.cached_model import CachedModel
from rubricate.resources.files import read_yaml, to_yaml, write_text
from rubricate.resources.home import Home
from rubricate.resources.progress import Progress
from rubricate.resources.registry import Registration, load_dataset
from rubricate.resources.settings import ModelChoice, ModelSpec
from rubricate.resources.versions import stored_rubric

TASKS = Path(__file__).parents[1] / "tasks"
# Replies that are written at once. Each holds its prompt in memory.
BATCH = 64


@dataclass
class Bench:
    name: str
    data: Path
    model: str
    seed: int = 0
    peers: Path | None = None

    @cached_property
    def keys(self):
        written = read_yaml(TASKS / f"{self.name}.yaml")
        return written | {"data": str((self.data / written["data"]).absolute()), "seed": self.seed}

    @cached_property
    def task(self):
        return Registration.of(TASKS / f"{self.name}.yaml", self.keys, ModelChoice()).task()

    @cached_property
    def dataset(self):
        return load_dataset(self.task)

    @cached_property
    def train(self):
        return self.dataset.only("train")

    @cached_property
    def test(self):
        return self.dataset.only("test")

    def judge(self, model=None):
        """The judge, and the budget that counts its tokens, cached ones included."""
        home, spent = Home(), Budget()
        backend = home.open(ModelSpec(model=model or self.model, concurrency=BATCH))
        return CachedModel(backend, home.cache, spent, Progress()), spent

    def price(self, frame, criteria):
        """Of the test rows on these criteria alone, whatever they were judged beside."""
        backend = Home().open(ModelSpec(model=self.model))
        return sum(backend.price([frame.question(t, c) for c in criteria]) for t in self.test.texts)

    def learn(self, variant="default", search=None, **keys):
        """A variant is a task of its own, so each has its partition and report in the web UI.

        It has no head unless `keys` ask for one, so that ablations measure the criteria.
        """
        home, name = Home(), f"{self.name}.{variant}.{self.seed}"
        path, search = home.registry.tasks_folder / f"{name}.yaml", search or {}
        keys["search"] = self.keys.get("search", {}) | search
        write_text(path, to_yaml(self.keys | {"head": "none"} | keys))
        if error := rubricate.backfill([name], model=self.model)[name]:
            raise rubricate.RubricateError(error)
        tree = home.artifacts.current(name, "mcts_tree").read("tree.json", Tree)
        return stored_rubric(home.artifacts.current(name, "rubric")), tree
