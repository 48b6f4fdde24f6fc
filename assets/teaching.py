"""Taking a model through a task's lessons: the warm-up if there is one, and then the main one."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rubricate.assets.previews import picture
from rubricate.assets.step import Step
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.models import ModelIdentity
from rubricate.evaluators.ruae.curve import STALLED_STEPS, Point, why_stalled
from rubricate.resources.artifacts import Artifact, Draft
from rubricate.resources.checkpoints import CARD_FILE, RUBRIC_FILE, model_card
from rubricate.resources.extras import require_extra
from rubricate.resources.formats import read_dataset
from rubricate.resources.rubrics import BESIDE_THE_RUBRIC, load_rubric, save_rubric
from rubricate.resources.settings import DEFAULT_MODEL
from rubricate.resources.trainer import Trainer
from rubricate.resources.versions import TRAINED, rubric_draft, stored_rubric
from rubricate.resources.weights import locate
from rubricate.training.examples import Syllabus
from rubricate.training.job import CURVE_FILE, MODEL_FOLDER, Job, Lesson, Placement

WARM_UP = "ruae_warm_up"


class Teacher:
    def __init__(self, step: Step, prompts: Artifact) -> None:
        require_extra("train")
        self._step, self._prompts = step, prompts
        self._rubric, self._train = stored_rubric(prompts), read_dataset(prompts)
        recipe, syllabus = step.task.training, prompts.read("syllabus.json", Syllabus)
        self._name, self._base, revision = locate(recipe.model or DEFAULT_MODEL, step.home.cache)
        self._base_model = {"model": self._name, "revision": revision}
        self._fixes: list[str] = []
        brief, seed = self._train.brief, step.task.seed
        self._main = Lesson(examples=syllabus.main, recipe=recipe, brief=brief, seed=seed)
        self._warm_up = (
            Lesson(examples=syllabus.warm_up, recipe=recipe.for_warm_up(), brief=brief, seed=seed)
            if syllabus.warm_up
            else None
        )

    def current_checkpoint(self) -> Artifact:
        """The last one, which must have been trained as the task now says."""
        inputs = {"base": self._base_model, "rubric": fingerprint(self._rubric)}
        return self._step.parent("ruae_checkpoint", **inputs, **self._main.identity)

    def train(self, trainer: Trainer) -> Artifact:
        # Torch is slow to import, and the web UI has no need of it.
        from rubricate.resources.embedded import release_weights
        from rubricate.training.chat_model import Chat
        from rubricate.training.placement import list_training_fixes, place, require_runnable

        require_runnable(self._main.recipe)
        chat, start = Chat(self._name, self._base), self._base
        self._fixes = list_training_fixes(chat, self._main.recipe)
        placement = place(self._main, chat, self._train.source)
        release_weights()
        # Dagster's pool holds back queued runs, and this those from the command line.
        with self._step.home.lock(".trainer"):
            inputs: dict[str, Any] = {"rubric": fingerprint(self._rubric), "warm_up": None}
            if self._warm_up:
                warming = place(self._warm_up, chat, self._train.source)
                warmed = self._learn(trainer, self._warm_up, start, warming, part=WARM_UP)
                start, inputs["warm_up"] = warmed.folder / MODEL_FOLDER, warmed.manifest.key
            trained = self._learn(trainer, self._main, start, placement, self._label, **inputs)
        # By itself, so that lineage can list it without fetching the weights.
        rubric = load_rubric(trained.folder / MODEL_FOLDER / RUBRIC_FILE)
        self._step.reuse_or_build(lambda: rubric_draft(rubric), TRAINED, version=rubric.version)
        return trained

    def _learn(
        self,
        trainer: Trainer,
        lesson: Lesson,
        start: Path,
        placement: Placement,
        finish: Callable[[Path], None] | None = None,
        part: str | None = None,
        **more: Any,
    ) -> Artifact:
        inputs = {"base": self._base_model, **lesson.identity, **more}
        inputs |= {"fixes": self._fixes} if self._fixes else {}
        # Named by its inputs, so that a second try finds the first one's checkpoints.
        folder = self._step.home.root / "training" / fingerprint(inputs)

        def build() -> Draft:
            job = Job(lesson=lesson, model=start, placement=placement, owner=os.getpid())
            trainer.run(self._step.context, job, folder, self._follower(lesson, bool(part)))
            if finish:
                finish(folder / MODEL_FOLDER)
            made = [folder / CURVE_FILE, *(folder / MODEL_FOLDER).iterdir()]
            return Draft({path.relative_to(folder).as_posix(): path for path in made})

        artifact = self._step.reuse_or_build(build, part=part, **inputs)
        shutil.rmtree(folder, ignore_errors=True)
        return artifact

    def _follower(self, lesson: Lesson, is_warm_up: bool) -> Callable[[Point], None]:
        progress, activity = self._step.progress, "warming up" if is_warm_up else "training"
        curve: list[Point] = []
        progress.begin(activity, lesson.steps)

        def follow(point: Point) -> None:
            from rubricate.evaluators.plots import curve_plot

            curve.append(point)
            progress.activity = f"{activity} ({point})"
            progress.advance(1, tokens=0)
            if point.step % STALLED_STEPS == 0 and (stalled := why_stalled(curve)):
                progress.note(stalled)
            if point.step % lesson.recipe.save_steps == 0 and not is_warm_up:
                plot = picture("The training curve so far", curve_plot(curve))
                self._step.observe({"step": point.step, "measured": str(point), "curve": plot})

        return follow

    def _label(self, folder: Path) -> None:
        *_, revision = locate(str(folder), self._step.home.cache)
        judge = ModelIdentity(backend="embedded", model=BESIDE_THE_RUBRIC, revision=revision)
        rubric = self._rubric.model_copy(update={"judge": judge}).record_fit_hash()
        save_rubric(rubric, folder / RUBRIC_FILE)
        lineage = {
            "base revision": self._base_model["revision"],
            "task": self._step.task.name,
            "data": Path(self._train.source).name,
            "prompts": len(self._main.examples),
            "rows that they were drawn from": self._train.size,
            "data version": self._train.version,
            "artifacts": {
                **self._prompts.manifest.parents,
                "ruae_prompts": self._prompts.manifest.key,
            },
            "warm-up steps": self._warm_up.steps if self._warm_up else 0,
            **self._main.identity,
        }
        (folder / CARD_FILE).write_text(model_card(self._name, lineage), encoding="utf-8")
