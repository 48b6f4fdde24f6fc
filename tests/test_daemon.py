"""`dagster dev` with the root configuration, driven from a browser and by its own daemon."""

import os
import re
import shutil
import signal

import dagster as dg
import polars as pl
import pytest
import yaml
from cluster import ROOT, free_port, listens, program, started, wait_for
from playwright.sync_api import sync_playwright
from simulated import make_rows

import rubricate

# Chromium is to call no address of its own.
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def materialise_all_and_read_lineage(url, is_done):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=program("chromium"), args=FLAGS
        ).new_page()
        page.set_default_timeout(120_000)
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.goto(f"{url}/asset-groups")
        page.get_by_text("Materialize all").first.click()
        page.get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name=re.compile("^Launch (1 run|backfill)")).click()
        page.wait_for_timeout(2000)
        wait_for(is_done)
        page.goto(f"{url}/assets/lineage?view=partitions&partition=notes")
        page.get_by_text("Show Markdown").first.click()
        return page.get_by_role("dialog").filter(has_text="Lineage of").inner_text()


@pytest.mark.slow
def test_the_browser_a_data_change_and_the_schedule(home, server, start_server, tmp_path):
    receiver, port, rows = start_server(), free_port(), make_rows(66)
    receiver.fault = lambda number: (200, {})
    (folder := tmp_path / "clone").mkdir()
    for name in ("dagster.yaml", "workspace.yaml"):
        shutil.copy(ROOT / name, folder)
    profiles = {"ours": {"judge": {"base_url": server.url}}}
    (home.root / "settings.yaml").write_text(yaml.safe_dump({"profiles": profiles}))
    (tasks := home.registry.tasks_folder).mkdir()
    task = {"data": "rows.csv", "label": "score", "id": "id", "profile": "ours"}
    task |= {"search": {"max_aspects": 2, "max_rewritten": 0}, "production": {"every_hours": 0.001}}
    instance = dg.DagsterInstance.from_config(str(folder))

    def succeeded(job):
        runs = instance.get_runs(dg.RunsFilter(job_name=job))
        assert not [run for run in runs if run.is_failure]
        return [run for run in runs if run.is_success]

    variables = os.environ | {"DAGSTER_HOME": str(folder), "RUBRICATE_WEBHOOK": receiver.url}
    with started(["dagster", "dev", "--port", port], signal.SIGINT, env=variables, cwd=folder):
        pl.DataFrame(rows[:60]).write_csv(tasks / "rows.csv")
        (tasks / "notes.yaml").write_text(yaml.safe_dump(task))
        wait_for(lambda: instance.get_dynamic_partitions("tasks") and listens(port))
        url = f"http://127.0.0.1:{port}"
        shown = materialise_all_and_read_lineage(url, lambda: succeeded("__ASSET_JOB"))
        first = rubricate.lineage("notes")
        assert f"Lineage of notes, version {first.version}" in shown
        assert f"{first.data[0].rows[0].id} (row " in shown

        rubricate.promote("notes", quiet=True)
        (tasks / "notes.yaml").write_text(yaml.safe_dump(task | {"automatic": True}))
        wait_for(lambda: succeeded("rebuild"))
        pl.DataFrame(rows).write_csv(tasks / "rows.csv")
        wait_for(lambda: len(succeeded("rebuild")) == 2)
        assert rubricate.difference(first.rubric, "notes").added_rows

        server.lean = 1
        [alert, *_] = wait_for(lambda: receiver.requests)
    assert (alert["version"], alert["failed_checks"][0]) == (first.version, "judge_drift")
    assert instance.get_run_by_id(alert["run"]).tags["dagster/schedule_name"] == "reaudits"
