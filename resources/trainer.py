"""The trainer: a Dagster resource that runs the training program in a process of its own."""

import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import dagster as dg

from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.ruae.curve import Point
from rubricate.resources.files import read_text, write_text
from rubricate.training.job import FAILURE_FILE, JOB_FILE, Job

PROGRAM = "rubricate.training.program"
POLL_SECONDS = 0.5
# The model is on disk already, and TRL and vLLM would each send usage figures.
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "PYTHONIOENCODING": "utf-8",
}
# glibc would hand each large tensor's pages back, and fetching them again took a third of a step.
KEEP_MEMORY = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**34),
}


def _cause(failure: Path) -> str:
    if not failure.exists():
        return "It was killed, which a lack of memory often causes: lower `micro_batch`."
    cause = read_text(failure).partition("\n")[0]
    return "It ran out of memory: lower `micro_batch`." if "out of memory" in cause else cause


class Trainer(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Trains on every GPU that CUDA_VISIBLE_DEVICES shows, or else on the CPU."""

    def run(
        self,
        context: dg.OpExecutionContext,
        job: Job,
        folder: Path,
        on_point: Callable[[Point], None],
    ) -> None:
        """Leave the trained model in `folder`, going on from any checkpoint that is there."""
        write_text(folder / JOB_FILE, job.model_dump_json())
        (folder / FAILURE_FILE).unlink(missing_ok=True)
        log, heard = folder / "training.log", 0
        injector, reader = dg.PipesTempFileContextInjector(), dg.PipesTempFileMessageReader()
        with ExitStack() as stack:
            # Pipes calls a preview feature of its own, and users can do nothing about the warning.
            with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
                pipes = stack.enter_context(dg.open_pipes_session(context, injector, reader))
            output = stack.enter_context(log.open("ab"))
            process = subprocess.Popen(
                [sys.executable, "-m", PROGRAM, str(folder)],
                cwd=folder,
                env={**KEEP_MEMORY, **os.environ, **OFFLINE, **pipes.get_bootstrap_env_vars()},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            try:
                while process.returncode is None:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(POLL_SECONDS)
                    for fields in pipes.get_custom_messages()[heard:]:
                        heard += 1
                        on_point(Point(**fields))
            finally:
                process.terminate()
                process.wait()
        if process.returncode:
            raise ModelError(
                f"Training stopped. {_cause(folder / FAILURE_FILE)} Its log is {log}. "
                "Run again to go on from its last checkpoint."
            )
