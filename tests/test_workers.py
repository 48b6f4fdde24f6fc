"""The processes of distributed training."""

import ipaddress
import json

import psutil
import pytest
import torch

from rubricate.training.workers import run_workers


def record_listeners(output_directory):
    from accelerate import PartialState

    state, total = PartialState(cpu=True), torch.ones(1)
    torch.distributed.all_reduce(total)
    sockets = psutil.Process().net_connections("tcp")
    record = {
        "counts": [state.num_processes, int(total)],
        "addresses": [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN],
    }
    (output_directory / f"{state.process_index}.json").write_text(json.dumps(record))


@pytest.mark.slow
def test_workers_form_a_group_and_listen_on_loopback_only(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run_workers(record_listeners, tmp_path, 2)
    for rank in range(2):
        record = json.loads((tmp_path / f"{rank}.json").read_text())
        assert record["counts"] == [2, 2]
        assert {ipaddress.ip_address(ip).is_loopback for ip in record["addresses"]} == {True}
