"""The commands, run as a user runs them."""

import json
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import polars as pl
import pytest
from cluster import free_port
from simulated import make_rows

import rubricate
from rubricate.resources.model_changes import BATCH_SIZE

pytestmark = pytest.mark.usefixtures("small_search")


@pytest.mark.slow
def test_learn_from_a_bare_data_file_then_score(run, server):
    pl.DataFrame(make_rows(50)).write_ndjson("notes.jsonl")
    learned = run("learn", "notes.jsonl", "--label", "score", "--base-url", server.url)
    assert learned.returncode == 0, learned.stderr
    assert "Inferred inputs: ['text']" in learned.stderr
    assert "TF-IDF" in learned.stdout
    assert Path(learned.stdout.split("Report: ")[1].strip()).exists()

    scored = run("score", "notes.rubric.yaml", "notes.jsonl", "--out", "scored.csv", "--json")
    assert json.loads(scored.stdout)["scored"] == 50
    assert pl.read_csv("scored.csv").select(pl.corr("rubric_score", "score")).item() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.usefixtures("small_search")
def test_an_interrupted_run_keeps_its_judgments(command, run, write_task, server, home, stop):
    profile = {"judge": {"base_url": server.url, "concurrency": 16}}
    (home.root / "settings.yaml").write_text(json.dumps({"profiles": {"steady": profile}}))
    arguments = ["learn", str(write_task()), "--profile", "steady", "--json"]
    with subprocess.Popen([*command, *arguments], stderr=subprocess.PIPE, text=True) as first:
        server.fault = lambda number: first.send_signal(stop) if number == 200 else None
        _, errors = first.communicate()
    assert first.returncode != 0
    assert "Traceback" not in errors
    assert ("Interrupted" in errors) == (stop == signal.SIGINT)

    assert json.loads(run(*arguments).stdout)["judgments_bought"] > 0
    in_flight = 16 if stop == signal.SIGKILL else 0
    assert len(server.judged()) - len(set(server.judged())) < in_flight + 2 * BATCH_SIZE


@pytest.mark.slow
def test_bad_input_is_one_line_and_no_traceback(run, write_task):
    result = run("learn", write_task(label="scores"))
    assert result.returncode == 1
    assert result.stderr.endswith("rows.csv has no column 'scores'. Did you mean 'score'?\n")
    assert result.stderr.count("\n") == 1


@pytest.mark.slow
def test_an_unreachable_server(run, write_task):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/v1"
        result = run("learn", write_task(), "--base-url", url, "--model", "any")
    assert result.returncode == 1
    assert f"Error: The server at {url} cannot be reached" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_score_fails_below_the_coverage_floor_but_writes_its_rows(run, hand_written, server):
    Path("rows.csv").write_text("text\nclarity=4\nunanswerable\n")
    result = run("score", hand_written, "rows.csv", "--out", "out.csv", "--base-url", server.url)
    assert result.returncode == 1
    assert pl.read_csv("out.csv")["rubric_score"].is_null().to_list() == [False, True]


@pytest.mark.slow
def test_scoring_on_a_server_loads_neither_dagster_nor_torch(hand_written, server):
    program = (
        f"import rubricate, sys; "
        f"rubricate.score({str(hand_written)!r}, ['a'], base_url={server.url!r}); "
        "print({'dagster', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.slow
def test_ui_serves_the_assets_on_loopback(command):
    port = free_port()
    query = urllib.request.Request(
        f"http://127.0.0.1:{port}/graphql",
        json.dumps({"query": "{ assetNodes { assetKey { path } } }"}).encode(),
        {"Content-Type": "application/json"},
    )
    with subprocess.Popen([*command, "ui", "--port", str(port)]) as ui:
        try:
            answer = ""
            for _ in range(240):
                try:
                    answer = urllib.request.urlopen(query).read().decode()
                    break
                except OSError:
                    time.sleep(0.5)
        finally:
            ui.send_signal(signal.SIGINT)
    assert "evaluation_report" in answer


@pytest.mark.slow
def test_a_new_project_is_ready_for_a_dry_run(run):
    pl.DataFrame(make_rows(90)).write_csv("notes.csv")

    assert run("init", "example").returncode == 0
    assert run("init", "mine", "--data", "notes.csv", "--label", "score").returncode == 0

    assert "training" not in Path("mine/notes.yaml").read_text()
    assert "exists already" in run("init", "example").stderr
    assert "clarity=" in run("learn", "mine/notes.yaml", "--dry-run").stdout
    assert rubricate.estimate_learn("example/support_replies.yaml").calls


def test_a_missing_extra_is_named_with_its_command(hand_written, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(rubricate.RubricateError, match=r"pip install 'rubricate\[local\]'"):
        rubricate.score(hand_written, ["a"])
