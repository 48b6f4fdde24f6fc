"""Full disks and shared homes. `test_cli` has kills."""

import json
import resource
import subprocess
from pathlib import Path

import pytest

import rubricate

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_search")]


def test_a_full_disk_loses_nothing(command, run, write_task, hand_written, server):
    write_task()
    arguments = ["score", hand_written, "rows.csv", "--out", "out.csv", "--base-url", server.url]
    Path("out.csv").write_text("earlier")

    with subprocess.Popen([*command, *arguments], stderr=subprocess.PIPE, text=True) as first:
        full = first.pid, resource.RLIMIT_FSIZE, (1, 1)
        server.fault = lambda number: number == 100 and resource.prlimit(*full) and None
        _, errors = first.communicate()

    assert ("disk has room" in errors, "Traceback" in errors) == (True, False)
    assert Path("out.csv").read_text() == "earlier"
    assert run(*arguments).returncode == 0
    assert len(server.judged()) < len(set(server.judged())) + 96


def test_two_runs_share_a_new_home(command, write_task, server):
    line = [*command, "learn", write_task(), "--base-url", server.url, "--json", "--name"]
    runs = [subprocess.Popen([*line, name], stdout=subprocess.PIPE) for name in ("one", "two")]

    one, two = (json.loads(each.communicate()[0]) for each in runs)

    assert one["criteria"] == two["criteria"]
    assert {version.rubric.name for version in rubricate.versions()} == {"one", "two"}
