"""Writers of a home exclude `purge` and `clean`, and `purge` deletes what killed writers left."""

from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import dagster as dg
import polars as pl
import pytest
from cluster import postgres

import rubricate
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.table import Table
from rubricate.resources.dagster_resources import HomeResource
from rubricate.resources.home import Home
from rubricate.resources.purging import Rows

TEXTS = ["clarity=1", "clarity=5"]


def try_purge():
    try:
        return rubricate.purge(TEXTS).done
    except InputError as error:
        return str(error).partition(",")[2]


REFUSED = " so nothing was deleted. Try again when it has ended."


@pytest.mark.parametrize("writer", ["score", "suggest", "reward", "promote", "migrate"])
def test_purge_is_refused_while_a_writer_runs(writer, hand_written, write_task, server):
    options = {"base_url": server.url, "quiet": True}
    reward = rubricate.Reward(hand_written, base_url=server.url)
    writers = {
        "score": lambda: rubricate.score(hand_written, TEXTS, **options),
        "suggest": lambda: rubricate.suggest(hand_written, TEXTS, count=1, **options),
        "reward": lambda: reward(TEXTS, TEXTS),
        "promote": lambda: rubricate.promote(hand_written, write_task(), **options),
        "migrate": lambda: rubricate.migrate(hand_written, write_task(), **options),
    }
    outcomes = []

    def purge_and_reject(_):
        outcomes.append(try_purge())
        return 401, {"error": {"message": "Invalid key"}}

    server.fault = purge_and_reject
    with pytest.raises(rubricate.RubricateError):
        writers[writer]()

    assert set(outcomes) == {REFUSED}
    assert try_purge() is True


def test_a_dagster_run_holds_the_lock_and_a_sensor_does_not(home):
    @dg.op(required_resource_keys={"state"})
    def purge_during_run():
        return try_purge()

    resources = {"state": HomeResource(path=str(home.root))}
    job = dg.GraphDefinition("locked", node_defs=[purge_during_run]).to_job(resource_defs=resources)
    assert job.execute_in_process().output_for_node("purge_during_run") == REFUSED
    with dg.build_resources(resources):
        assert try_purge() is True


def test_writers_share_the_lock_and_wait_for_a_purge(home):
    def write_nested():
        with home.lock_shared(), home.lock_shared():
            return "written"

    with ThreadPoolExecutor() as pool:
        with home.lock_exclusive():
            writer = pool.submit(write_nested)
            assert not wait([writer], timeout=0.1).done
        assert writer.result() == "written"


@pytest.mark.slow
def test_homes_that_share_a_database_share_the_lock(monkeypatch):
    with postgres("secret") as port:
        url = f"postgresql://rubricate:secret@127.0.0.1:{port}/rubricate"
        monkeypatch.setenv("RUBRICATE_CACHE", url)
        with Home("other").lock_shared():
            assert try_purge() == REFUSED
        assert try_purge() is True


def test_a_row_matches_its_stored_text_that_was_padded_with_other_rows_keys():
    rows = Rows([Table.of(pl.DataFrame([{"reply": {"b": 1, "a": "x"}, "passed": True}]))])
    assert rows.hold((("passed", "True"), ("reply", '{"a": "x", "error": null, "b": 1.0}')))
    assert not rows.hold((("reply", '{"a": "y", "error": null, "b": 1.0}'),))


def test_purge_deletes_the_drafts_of_killed_runs(home):
    name = f".{'a' * 32}.parquet"
    drafts = [
        f"kept/key/{name}",
        f"artifacts/dataset/key/{name}",
        "artifacts/scores/.draft-a/files/b",
    ]
    for path in map(home.root.joinpath, drafts):
        path.parent.mkdir(parents=True)
        path.write_text("clarity=1")
    rubricate.purge(TEXTS)
    assert [path for path in drafts if (home.root / path).exists()] == []


def test_purge_finds_a_text_that_was_stored_without_its_apostrophe(hand_written, server):
    rubricate.score(hand_written, ["- clarity=2"], base_url=server.url, quiet=True)
    pl.DataFrame({"text": ["'- clarity=2"]}).write_csv(Path("rows.csv"))
    assert rubricate.purge("rows.csv").judgments == 2
