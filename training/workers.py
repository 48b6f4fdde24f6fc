"""Running one process for each device of this machine, with no port open to other machines.

The launchers of accelerate and torch start a TCP store that listens on every interface.
"""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import distributed, multiprocessing

LOOPBACK_ENVIRONMENT = {
    "MASTER_ADDR": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


def run_workers(target: Callable[[Path], None], job_directory: Path, process_count: int) -> None:
    """Call `target(job_directory)` in each process of a new group. If one fails, all are ended."""
    with TemporaryDirectory(dir=job_directory) as store_directory:
        store_path = str(Path(store_directory, "store"))
        multiprocessing.spawn(  # type: ignore[attr-defined, no-untyped-call]
            _run_worker, (target, job_directory, process_count, store_path), process_count
        )


def _run_worker(
    rank: int,
    target: Callable[[Path], None],
    job_directory: Path,
    process_count: int,
    store_path: str,
) -> None:
    os.environ.update(
        LOOPBACK_ENVIRONMENT,
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(process_count),
        LOCAL_WORLD_SIZE=str(process_count),
    )
    if has_gpus := torch.cuda.is_available():
        torch.cuda.set_device(rank)
    # accelerate and vLLM use a process group that exists already.
    distributed.init_process_group(
        "nccl" if has_gpus else "gloo",
        store=distributed.FileStore(store_path, process_count),  # type: ignore[attr-defined]
        world_size=process_count,
        rank=rank,
    )
    target(job_directory)
