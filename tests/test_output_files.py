"""Replacing a file keeps its permissions, and never loses scores or a person's rubric."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import rubricate
from rubricate.cli import app
from rubricate.evaluators.errors import InputError, ModelError
from rubricate.resources.artifacts import Draft
from rubricate.resources.checkpoints import HEADING
from rubricate.resources.drafts import open_replacement
from rubricate.resources.files import write_text
from rubricate.resources.rubric_output import (
    deliver_rubric,
    iterate_stored_texts,
    require_replaceable,
    write_rubric_text,
)
from rubricate.resources.writers import WRITERS, write_table

RUBRIC_TEXT = "inputs: [text]\ncriteria:\n- aspect: Clarity\n  weight: 1.0\n"


def get_mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture(params=["linked", "copied"])
def draft_method(request, monkeypatch):
    if request.param == "copied":
        monkeypatch.setattr("rubricate.resources.drafts._open_linkable", lambda *_: None)


@pytest.fixture
def score(hand_written, server):
    return lambda data, out: rubricate.score(
        hand_written, data, out=out, base_url=server.url, quiet=True
    )


@pytest.mark.usefixtures("draft_method")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o666])
def test_a_replaced_file_keeps_its_mode_and_its_symbolic_link(mode):
    Path("target").write_text("old")
    Path("target").chmod(mode)
    Path("link").symlink_to("target")
    write_text(Path("link"), "new")
    assert Path("link").is_symlink()
    assert (Path("target").read_text(), get_mode("target")) == ("new", mode)


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give a file away.")
def test_a_replaced_file_keeps_its_owner():
    (path := Path("target")).touch()
    os.chown(path, 1234, 5678)
    write_text(path, "new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@pytest.mark.usefixtures("draft_method")
def test_a_new_file_gets_the_default_mode():
    Path("reference").touch()
    write_text(Path("new"), "text")
    assert get_mode("new") == get_mode("reference")


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_text(Path("pipe"), "text")
        assert (reader.read(), Path("pipe").is_fifo()) == ("text", True)


@pytest.mark.usefixtures("draft_method")
@pytest.mark.parametrize("suffix", WRITERS)
def test_no_draft_has_a_name_while_rows_are_written(suffix, tmp_path, monkeypatch):
    (directory := tmp_path / "output").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(directory))
    listings = []

    def iterate_parts():
        for _ in range(3):
            yield pl.DataFrame({"text": ["private"]})
            listings.append(list(directory.iterdir()))

    write_table(iterate_parts(), path := directory / f"out{suffix}")
    assert (listings, list(directory.iterdir())) == ([[], [], []], [path])


def test_an_error_keeps_the_earlier_file():
    def fail_midway():
        with open_replacement(Path("out")) as file:
            file.write(b"partial")
            raise ModelError("stopped")

    Path("out").write_text("earlier")
    with pytest.raises(ModelError):
        fail_midway()
    assert Path("out").read_text() == "earlier"


@pytest.mark.slow
def test_a_kill_leaves_no_draft_and_no_lock(home):
    program = (
        "import os, pathlib, signal\n"
        "from rubricate.resources.drafts import open_replacement\n"
        "from rubricate.resources.home import Home\n"
        "with Home().lock_shared(), open_replacement(pathlib.Path('output/a.csv')) as file:\n"
        "    file.write(b'private'), file.flush(), os.kill(os.getpid(), signal.SIGKILL)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert list(Path("output").iterdir()) == []
    assert rubricate.purge(["private"]).done
    assert list(home.root.glob("locks/*.lock")) == []


@pytest.mark.parametrize(
    ("texts", "message", "reason_count"),
    [(["a", "unanswerable"], "Under 90% of the rows", 1), (["", "a", ""], "empty in 2 of 3", 2)],
)
def test_a_failed_run_keeps_the_earlier_scores(score, texts, message, reason_count):
    score(["clarity=5"], "out.csv")
    Path("out.csv").chmod(0o600)
    earlier = Path("out.csv").read_bytes()
    with pytest.raises(ModelError, match=f"{message}.*out.incomplete.csv. out.csv is unchanged"):
        score(texts, "out.csv")
    assert Path("out.csv").read_bytes() == earlier
    assert pl.read_csv("out.incomplete.csv")["rubric_missing"].count() == reason_count
    assert get_mode("out.incomplete.csv") == 0o600


def test_some_empty_texts_are_no_failure(score):
    score(["clarity=5"], "out.csv")
    score(["a", "", "b"], "out.csv")
    assert pl.read_csv("out.csv")["rubric_score"].is_null().to_list() == [False, True, False]


def test_the_command_counts_blank_rows(hand_written, server, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    Path("rows.csv").write_text("id,text\n1,a\n,\n\n2,b\n")
    arguments = ["score", str(hand_written), "rows.csv", "--out=out.csv", "--base-url", server.url]
    summary = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert (summary["rows"], summary["blank_rows"]) == (2, 2)
    assert "Blank rows skipped: 2" in CliRunner().invoke(app, arguments).stdout


@pytest.mark.slow
def test_a_failed_scores_asset_keeps_the_earlier_scores(write_task, hand_written, server, home):
    def run_score_job(texts):
        pl.DataFrame({"text": texts}).write_csv("new.csv")
        return rubricate.backfill([task], job="score", base_url=server.url, quiet=True)[str(task)]

    task = write_task(rubric=hand_written.name, scoring={"data": "new.csv", "out": "out.csv"})
    rubricate.promote(hand_written, task, base_url=server.url, override="A test.", quiet=True)
    assert run_score_job(["a", "b"]) is None
    earlier = Path("out.csv").read_bytes(), home.artifacts.current("notes", "scores")

    assert "out.csv is unchanged" in run_score_job(["a", "unanswerable"])
    assert (Path("out.csv").read_bytes(), home.artifacts.current("notes", "scores")) == earlier


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("1.0", "2.0"),
        lambda text: text + "# Agreed with the team.\n",
        lambda text: "# Agreed with the team.\n" + text,
        lambda text: text.replace(").\n", "). Checked.\n"),
        lambda text: text + "  broken: [",
    ],
)
def test_an_edited_rubric_is_not_replaced(edit):
    write_rubric_text(path := Path("rubric.yaml"), RUBRIC_TEXT)
    path.write_text(edited := edit(path.read_text()))
    with pytest.raises(InputError, match=r"edited by hand.*another --out"):
        write_rubric_text(path, RUBRIC_TEXT)
    assert path.read_text() == edited


@pytest.mark.parametrize("line_ending", [b"\n", b"\r\n"])
def test_unedited_output_is_replaced(line_ending):
    (path := Path("rubric.yaml")).touch()
    write_rubric_text(path, RUBRIC_TEXT)
    path.write_bytes(path.read_bytes().replace(b"\n", line_ending))
    write_rubric_text(path, RUBRIC_TEXT.replace("Clarity", "Depth"))
    assert rubricate.load_rubric(path).criteria[0].aspect == "Depth"


def test_a_file_without_a_checksum_is_replaced_only_if_the_command_stored_it(home):
    def store_rubric(text, **inputs):
        draft = Draft({"rubric.yaml": text.encode()})
        return home.artifacts.reuse_or_build("rubric", inputs, [], lambda: draft)

    edited_text, path = RUBRIC_TEXT.replace("1.0", "2.0"), Path("rubric.yaml")
    learned = store_rubric(RUBRIC_TEXT, tree="a")
    store_rubric(edited_text, given="b", tree=None)
    path.write_text(RUBRIC_TEXT)
    require_replaceable(path, iterate_stored_texts(home.artifacts, "rubric"))

    path.write_text(edited_text)
    with pytest.raises(InputError, match=f"The new rubric is in {learned.folder}"):
        deliver_rubric(home.artifacts, learned, path)
    assert path.read_text() == edited_text


@pytest.mark.slow
def test_train_refuses_a_directory_whose_rubric_was_edited(write_task, server):
    write_text(Path("judge/README.md"), HEADING)
    write_text(Path("judge/rubric.yaml"), RUBRIC_TEXT)
    with pytest.raises(InputError, match=r"rubric\.yaml was written or edited by hand"):
        rubricate.train(write_task(), out="judge", base_url=server.url, quiet=True)
    assert server.requests == []


@pytest.mark.parametrize("command", ["learn", "repair", "migrate", "import_rubric"])
def test_commands_refuse_before_any_request(command, write_task, hand_written, server):
    Path("mine.yaml").write_text(RUBRIC_TEXT)
    Path("list.md").write_text("- Clarity: It is clear.\n")
    sources = {"learn": [write_task()], "import_rubric": ["list.md"]}
    options = {} if command == "import_rubric" else {"base_url": server.url, "quiet": True}
    with pytest.raises(InputError, match="edited by hand"):
        getattr(rubricate, command)(
            *sources.get(command, [hand_written, "notes.yaml"]), out="mine.yaml", **options
        )
    assert (server.requests, Path("mine.yaml").read_text()) == ([], RUBRIC_TEXT)
