"""What the web UI does with the definitions."""

from html import escape
from pathlib import Path

import dagster as dg
import polars as pl
import pytest
import yaml
from simulated import make_rows

import rubricate
from rubricate.assets.previews import page
from rubricate.evaluators.errors import BudgetError, InputError
from rubricate.orchestration.definitions import defs
from rubricate.orchestration.instance import INSTANCE_SETTINGS, open_instance

pytestmark = pytest.mark.usefixtures("small_search")

EVERYTHING = "__ASSET_JOB"


def launch(home, task, only=None, job="learn", ops=None, **resources):
    """The metadata of each asset that a run materialises."""
    config = {"resources": {name: {"config": values} for name, values in resources.items()}}
    with open_instance(home) as instance:
        result = defs.resolve_job_def(job).execute_in_process(
            config | {"ops": ops or {}},
            instance,
            partition_key=task,
            asset_selection=only and [dg.AssetKey(only)],
        )
    events = result.get_asset_materialization_events()
    return {event.asset_key.path[-1]: event.materialization.metadata for event in events}


def skipped(metadata):
    return {name for name, asset in metadata.items() if "not applicable" in asset}


@pytest.mark.slow
def test_a_run_from_the_ui_reuses_a_run_from_python(write_task, server, home):
    learned = rubricate.learn(write_task(), base_url=server.url, quiet=True)
    metadata = launch(home, "notes")

    assert skipped(metadata) == {"discovered_criteria", "selected_criteria", "regression_head"}
    assert [asset["reused"].value for asset in metadata.values() if "reused" in asset] == [True] * 6
    report = metadata["evaluation_report"]
    assert report["QWK"].value == learned.evaluation.headline.value
    assert learned.evaluation.verdict in report["report"].value
    assert report["report"].value.count("](data:image/png") == 4
    assert learned.rubric.version in metadata["lineage"]["version"].value


def test_a_report_in_the_ui_shows_text_as_text():
    text = "![x](http://127.0.0.1/x.png) <img src=x> | **bold**"
    shown = page(f"<body><table><tr><td>{escape(text)}</td></tr></table></body>").value
    assert r"!\[x\](http://127.0.0.1/x.png) \<img src\=x\> \| \*\*bold\*\*" in shown
    assert page("<body><pre>a\n```\n![x](y)</pre>").value == "    a\n    ```\n    ![x](y)"


@pytest.mark.slow
def test_a_dropped_task_file_becomes_a_partition_and_learns(write_task, server, home, tmp_path):
    home.registry.tasks_folder.mkdir()
    write_task(data=str(tmp_path / "rows.csv")).rename(home.registry.tasks_folder / "dropped.yaml")
    (home.registry.tasks_folder / "..odd name.yaml").touch()

    context = dg.build_sensor_context(
        instance=dg.DagsterInstance.ephemeral(), resources=defs.resources
    )
    with context:
        tick = defs.get_sensor_def("new_tasks").evaluate_tick(context)
    assert [request.partition_keys for request in tick.dynamic_partitions_requests] == [["dropped"]]

    metadata = launch(home, "dropped", models={"base_url": server.url})
    assert metadata["mcts_tree"]["judgments bought"].value > 0


@pytest.mark.slow
def test_a_rubric_is_never_fitted_to_another_datasets_search(write_task, server, home):
    rubricate.learn(write_task(), base_url=server.url, quiet=True)
    write_task(train_rows=30)
    launch(home, "notes", only="dataset")
    with pytest.raises(InputError, match="mcts_tree is missing or out of date"):
        launch(home, "notes", only="rubric")


@pytest.mark.slow
def test_the_launchpad_changes_a_setting_for_one_run(write_task, server, home):
    rubricate.learn(write_task(search={"max_aspects": 4}), base_url=server.url, quiet=True)
    changed = launch(home, "notes", settings={"search": {"max_criteria": 1}})
    assert len(changed["rubric"]["criteria"].records) == 1
    assert changed["sub_rule_pool"]["reused"].value
    assert len(launch(home, "notes")["rubric"]["criteria"].records) > 1


@pytest.mark.slow
def test_materialising_everything_starts_only_what_was_asked_for(write_task, server, home):
    rubricate.learn(
        write_task(audit={"calls": 300, "quick": True}), base_url=server.url, quiet=True
    )
    rubricate.promote("notes", quiet=True)
    bought = len(server.judged())
    unasked = {"audit_report", "repaired_rubric", "scores", "production_audit"}
    unasked |= {"ruae_prompts", "ruae_checkpoint", "ruae_evaluation"}
    unasked |= {"discovered_criteria", "selected_criteria", "regression_head"}

    assert skipped(launch(home, "notes", job=EVERYTHING)) == unasked
    assert len(server.judged()) == bought

    audited = launch(home, "notes", job=EVERYTHING, settings={"also": ["audit"]})
    assert skipped(audited) == unasked - {"audit_report"}
    assert audited["audit_report"]["verdict"].value.startswith("Failed")
    for asked in ({"job": "audit"}, {"job": EVERYTHING, "only": "audit_report"}):
        assert launch(home, "notes", **asked)["audit_report"]["reused"].value

    again = launch(home, "notes", job=EVERYTHING)["audit_report"]
    assert again["not run again"].value.startswith("Not asked for")
    assert again["verdict"] == audited["audit_report"]["verdict"]
    with open_instance(home) as instance:
        run = instance.get_runs(limit=1)[0].run_id
        assert instance.all_logs(run, dg.DagsterEventType.ASSET_CHECK_EVALUATION)


@pytest.mark.slow
def test_materialising_everything_for_pairs(pairs, mind, server, home):
    home.registry.tasks_folder.mkdir()
    (home.registry.tasks_folder / "pairs.yaml").write_text(f"data: {pairs}\nprofile: ours")
    profile = {"judge": {"base_url": server.url}}
    (home.root / "settings.yaml").write_text(yaml.safe_dump({"profiles": {"ours": profile}}))
    metadata = launch(home, "pairs", job=EVERYTHING)
    assert {"mcts_tree", "ruae_checkpoint"} <= skipped(metadata)
    origins = [record.data for record in metadata["lineage"]["criteria"].records]
    assert any(o["origin"] == "discovered in pairs" and o["from rows"] for o in origins)


@pytest.mark.slow
def test_scoring_in_shards_equals_scoring_at_once(write_task, hand_written, server, home, tmp_path):
    rows = pl.DataFrame([*make_rows(50, seed=1), {"id": "blank"}], infer_schema_length=None)
    rows.write_parquet("new.parquet")
    scoring = {"data": "new.parquet", "out": "scored.parquet", "shard_rows": 20}
    rubricate.promote(hand_written, write_task(scoring=scoring), base_url=server.url, quiet=True)

    first = launch(home, "notes", job="score")["scores"]
    assert (first["shards"].value, first["judgments bought"].value) == (3, 100)
    at_once = rubricate.score("production:notes", rows, quiet=True)
    assert pl.read_parquet(tmp_path / "scored.parquet").equals(at_once)
    assert launch(home, "notes", job="score")["scores"]["reused"].value

    with pytest.raises(InputError, match="one of the inputs"):
        launch(home, "notes", job="score", settings={"scoring": {"out": "new.parquet"}})


@pytest.mark.slow
def test_the_shards_share_one_budget(write_task, hand_written, server, home):
    pl.DataFrame(make_rows(200, seed=1)).write_parquet("new.parquet")
    task = write_task(scoring={"data": "new.parquet", "shard_rows": 50})
    rubricate.promote(hand_written, task, base_url=server.url, quiet=True)
    before = server.tokens
    with pytest.raises(BudgetError):
        launch(home, "notes", job="score", settings={"budget": 12_000})
    assert 2_000 < server.tokens - before <= 12_000 / 4


@pytest.mark.slow
def test_another_deployment_loads_it_under_a_prefix_and_feeds_a_task(server, tmp_path):
    @dg.asset
    def dataset():
        return pl.DataFrame(make_rows(60))

    keys = {"label": "score", "inputs": ["text"], "search": {"max_aspects": 2, "simulations": 20}}
    ours = rubricate.definitions(
        "judges",
        resources={
            "state": rubricate.HomeResource(path=str(tmp_path / "theirs")),
            "models": rubricate.LanguageModels(base_url=server.url),
        },
        feeds=[rubricate.Feed("notes", "dataset", keys)],
    )
    theirs = dg.Definitions(
        assets=[dataset],
        jobs=[dg.define_asset_job("learn", "dataset+")],
        resources={"models": "their own", "state": "their own"},
        executor=dg.multiprocess_executor,
    )
    merged = dg.Definitions.merge(theirs, ours, rubricate.definitions("more"))
    dg.Definitions.validate_loadable(merged)

    with dg.DagsterInstance.ephemeral() as instance:
        merged.resolve_job_def("learn").execute_in_process(instance=instance)
        assert instance.get_dynamic_partitions("judges_tasks") == ["notes"]
        job = merged.resolve_job_def("judges_learn")
        [made] = job.execute_in_process(
            instance=instance, partition_key="notes"
        ).asset_materializations_for_node("judges_rubric")
    assert made.asset_key == dg.AssetKey(["judges", "rubric"])
    assert Path(made.metadata["file"].value).is_relative_to(tmp_path / "theirs")
    parents = merged.resolve_asset_graph().get(dg.AssetKey(["judges", "dataset"])).parent_keys
    assert dg.AssetKey(["judges", "notes_feed"]) in parents


def test_a_feed_follows_every_update_of_its_parent():
    @dg.asset
    def rows(): ...

    ours = rubricate.definitions(feeds=[rubricate.Feed("notes", "rows")])
    merged, cursor, requested = dg.Definitions.merge(dg.Definitions([rows]), ours), None, []
    with dg.DagsterInstance.ephemeral() as instance:
        for updated in (["rows"], ["notes_feed", "rows"], ["notes_feed"], []):
            for asset in updated:
                instance.report_runless_asset_event(dg.AssetMaterialization(asset))
            result = dg.evaluate_automation_conditions(merged, instance, cursor=cursor)
            cursor = result.cursor
            requested.append(result.total_requested)
    assert requested == [1, 1, 0, 0]


@pytest.mark.slow
def test_the_job_trace_answers_any_question(write_task, server, home):
    first = rubricate.learn(write_task(), base_url=server.url, quiet=True).rubric
    rubricate.learn(write_task(make_rows(95)), base_url=server.url, quiet=True)
    query = {"diff": first.version, "criterion": "clarity", "data": "rows.csv"}
    shown = launch(home, "notes", job="trace", ops={"lineage": {"config": query}})["lineage"]
    assert f"Changes since {first.version}" in shown["report"].value
    assert [len(shown[name].records) for name in ("criteria", "rubrics that used the data")] == [
        1,
        2,
    ]


def test_the_root_configuration_matches_a_homes():
    root = Path(__file__).parents[1]
    assert yaml.safe_load((root / "dagster.yaml").read_text()) == INSTANCE_SETTINGS
    dg.Definitions.validate_loadable(defs)
