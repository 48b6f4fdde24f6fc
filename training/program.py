"""The training program: `python -m rubricate.training.program FOLDER` runs that folder's job.

It resumes from the folder's last whole checkpoint, reports each step through Dagster Pipes, and
leaves a plain Hugging Face model and its curve.
"""

import os
import shutil
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil
from dagster_pipes import PipesContext, open_dagster_pipes
from filelock import FileLock
from peft import PeftModel
from pydantic_core import to_json
from transformers import TrainerCallback

from rubricate.evaluators.ruae.curve import Point
from rubricate.training.chat_model import Chat, load_weights
from rubricate.training.job import CURVE_FILE, FAILURE_FILE, JOB_FILE, MODEL_FOLDER, Job
from rubricate.training.sharing import sharing_prefixes, skipping_prompts
from rubricate.training.trainers import make_trainer
from rubricate.training.workers import run_workers

WHOLE = "whole"


def curve(history: list[dict[str, Any]]) -> list[Point]:
    return [
        Point(
            **{key: logs.get(key) for key in ("reward", "parsed", "error", "ordered", "kl")},
            step=logs["step"],
            loss=logs["loss"],
            flat_groups=logs.get("frac_reward_zero_std"),
        )
        for logs in history
        if "loss" in logs
    ]


class Reporter(TrainerCallback):
    """Sends each point once, beginning with those that a resumed run inherits."""

    def __init__(self, pipes: PipesContext, owner: int) -> None:
        self._pipes, self._owner, self._read = pipes, owner, 0

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        for point in curve(state.log_history[self._read :]):
            self._pipes.report_custom_message(asdict(point))
        self._read = len(state.log_history)
        if not psutil.pid_exists(self._owner):
            sys.exit("The run that started this training has ended.")

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Resumed from its last step, a trainer would take one more.
        if state.global_step < state.max_steps:
            Path(args.output_dir, f"checkpoint-{state.global_step}", WHOLE).touch()


def last_checkpoint(folder: Path) -> str | None:
    """A run that was killed while saving leaves one that is not whole."""
    whole = (str(mark.parent) for mark in folder.glob(f"checkpoint-*/{WHOLE}"))
    return max(whole, key=lambda path: int(path.rpartition("-")[2]), default=None)


def export(job: Job, trained: Path, out: Path) -> None:
    """One set of weights in the base model's own precision, with no adapter and no pickle."""
    chat = Chat(str(job.model), job.model)
    if job.lesson.recipe.lora_rank:
        base = load_weights(job.model, "float32")
        model = PeftModel.from_pretrained(base, trained, torch_device="cpu").merge_and_unload()
    else:
        model = load_weights(trained, "float32")
        # Training changes settings such as `use_cache`. Of a multimodal model, transformers
        # loads either the whole or the text model, and the config must describe that part.
        is_whole = isinstance(model.config, type(chat.full_config))
        model.config = chat.full_config if is_whole else chat.config
    model.to(chat.config.dtype or chat.full_config.dtype).save_pretrained(out)
    chat.tokenizer.save_pretrained(out)
    # vLLM serves a multimodal model only with the settings of its image processor.
    for path in job.model.glob("*processor_config.json"):
        shutil.copyfile(path, out / path.name)


def train(folder: Path) -> None:
    job = Job.model_validate_json((folder / JOB_FILE).read_bytes())
    with ExitStack() as stack:
        if is_main := os.environ.get("RANK", "0") == "0":
            # A program whose run was killed holds this, and its memory, until it notices.
            stack.enter_context(FileLock(folder.with_name("lock")))
        trainer = make_trainer(job, folder / "checkpoints")
        if is_main:
            trainer.add_callback(Reporter(stack.enter_context(open_dagster_pipes()), job.owner))
        if not job.placement.gpus:
            model = trainer.model.get_base_model() if job.lesson.recipe.lora_rank else trainer.model
            stack.enter_context(sharing_prefixes(model))
            stack.enter_context(skipping_prompts(model))
        trainer.train(resume_from_checkpoint=last_checkpoint(folder / "checkpoints"))
        trainer.save_model(str(folder / "trained"))
        if is_main:
            export(job, folder / "trained", folder / MODEL_FOLDER)
            (folder / CURVE_FILE).write_bytes(to_json(curve(trainer.state.log_history)))


def train_and_record_failure(job_directory: Path) -> None:
    try:
        train(job_directory)
    except Exception as error:
        # With several processes, the log ends with the parent's error and not with this one.
        (job_directory / FAILURE_FILE).write_text(f"{type(error).__name__}: {error}", "utf-8")
        raise


def main(job_directory: Path) -> None:
    placement = Job.model_validate_json((job_directory / JOB_FILE).read_bytes()).placement
    if placement.processes > 1:
        run_workers(train_and_record_failure, job_directory, placement.processes)
    else:
        train_and_record_failure(job_directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
