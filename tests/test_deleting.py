"""Purging rows, and collecting what is unused."""

import polars as pl
import pytest
from simulated import make_rows
from simulated_pairs import make_pairs

import rubricate
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.rubric import Rubric

pytestmark = pytest.mark.usefixtures("small_search")


def files_with(home, word):
    def content(path):
        is_packed = path.suffix == ".parquet"
        return pl.read_parquet(path).write_json().encode() if is_packed else path.read_bytes()

    files = (path for path in home.root.rglob("*") if path.is_file())
    return [path for path in files if word.encode() in content(path)]


@pytest.mark.slow
def test_purged_rows_are_nowhere_in_the_home_and_the_rest_still_works(write_task, server, home):
    rows = make_rows(120)
    for row in rows[::2]:
        row["text"] = f"Wilhelmina{row['id']} {row['text']}"
    task = write_task(rows, scoring={"data": "rows.csv"}, production={"reference_rows": 30})
    rubricate.learn(task, base_url=server.url, quiet=True)
    rubricate.promote("notes", quiet=True)
    assert rubricate.backfill(["notes"], job="score", quiet=True) == {"notes": None}
    rubricate.audit("notes", task, quick=True, base_url=server.url, quiet=True)
    server.mind = lambda request: request["max_tokens"] > 16 and {"Wilhelmina wrote it.": 1.0}
    rubricate.score("notes", [rows[0]["text"]], explain=True, quiet=True)
    server.mind = lambda request: None
    ids, before = [row["id"] for row in rows[::2]], files_with(home, "Wilhelmina")

    assert rubricate.purge("notes", ids=ids, dry_run=True).texts == len(ids)
    assert files_with(home, "Wilhelmina") == before != []
    purged = rubricate.purge("notes", ids=ids)

    assert files_with(home, "Wilhelmina") == []
    assert (purged.judgments > len(ids), purged.sources) == (
        True,
        [str(task.with_name("rows.csv"))],
    )
    assert rubricate.lineage("production:notes").criteria
    assert not rubricate.reaudit("notes", quiet=True).regressed
    server.requests = []
    for row in rows[:2]:
        rubricate.score("notes", [row["text"]], quiet=True)
    assert {"Wilhelmina" in prompt for prompt in server.judged()} == {True}
    rubricate.learn(write_task(rows[1::2]), base_url=server.url, quiet=True)
    assert files_with(home, "Wilhelmina") == []


@pytest.mark.slow
def test_pairs_of_conversations_and_an_incumbents_replies_are_purged(mind, server, home):
    def chat(pair, side):
        turns = {"user": f"Wilhelmina asks: {pair['prompt']}", "assistant": pair[side]}
        return [{"role": role, "content": content} for role, content in turns.items()]

    def quoting(request):
        asked = request["messages"][0]["content"]
        return {f"{asked}\nScore: 3": 1.0} if asked.startswith("Mark") else mind(request)

    server.mind = quoting
    pairs = [{side: chat(pair, side) for side in ("chosen", "rejected")} for pair in make_pairs(60)]
    pl.DataFrame(pairs).write_ndjson("chats.jsonl")
    rubric = Rubric(inputs=["prompt", "response"], criteria=[{"aspect": "Depth"}])
    incumbent = {"prompt": "Mark {prompt} {response}", "scale": [1, 5]}
    rubricate.audit(
        rubric, "chats.jsonl", quick=True, incumbent=incumbent, base_url=server.url, quiet=True
    )
    assert any("cache.sqlite" in path.name for path in files_with(home, "Wilhelmina"))

    rubricate.purge("chats.jsonl")

    assert files_with(home, "Wilhelmina") == []


@pytest.mark.slow
def test_an_id_finds_a_row_that_was_scored_and_never_sampled(
    write_task, hand_written, server, home
):
    rows = [row | {"text": f"Wilhelmina{row['id']}. {row['text']}"} for row in make_rows(90)]
    scoring = {"data": "rows.csv", "out": "scored.csv"}
    task = write_task(rows, train_rows=20, test_rows=10, scoring=scoring, rubric=hand_written.name)
    rubricate.promote(hand_written, task, base_url=server.url, quiet=True)
    assert not rubricate.backfill([task], job="score", base_url=server.url, quiet=True)[str(task)]

    purged = rubricate.purge(task, ids=[row["id"] for row in rows])

    assert files_with(home, "Wilhelmina") == []
    assert str(task.with_name("scored.csv")) in purged.sources
    with pytest.raises(InputError, match="Promote the rubric again"):
        rubricate.reaudit("notes", quiet=True)


@pytest.mark.parametrize("source", [["- clarity=2"], "out.csv"])
def test_scored_texts_are_purged_as_a_list_or_as_they_were_written(hand_written, server, source):
    rubricate.score(hand_written, ["- clarity=2"], out="out.csv", base_url=server.url, quiet=True)
    assert rubricate.purge(source).judgments == 2


def test_rows_that_were_only_scored_are_purged_by_their_file(write_rubric, server):
    rows = pl.DataFrame({"prompt": ["Why?"], "response": ["clarity=2"], "customer": [7]})
    rubricate.score(write_rubric("Clarity", "Depth"), rows, base_url=server.url, quiet=True)

    assert rubricate.purge(rows).judgments == 2
    with pytest.raises(InputError, match="No stored row"):
        rubricate.purge("rows.csv", ids=["7"])


@pytest.mark.slow
def test_cleaning_takes_only_what_nothing_uses(write_task, server):
    for test_rows in (12, 20):
        task = write_task(test_rows=test_rows)
        learned = rubricate.learn(task, base_url=server.url, quiet=True)

    assert rubricate.clean().artifacts == {}
    assert rubricate.clean(days=0).artifacts == {"evaluation_report": 1}
    assert rubricate.clean(days=0).bytes == 0
    assert learned.report_path.exists()
    assert rubricate.lineage("notes").data


def test_nothing_is_deleted_under_a_live_run(home):
    rows = [{"text": "Wilhelmina"}]
    with home.lock("notes"):
        for delete in (rubricate.clean, lambda: rubricate.purge(rows)):
            with pytest.raises(InputError, match="A run holds"):
                delete()
        assert not rubricate.purge(rows, dry_run=True).done
    assert rubricate.purge(rows).done
