"""Where rubrics came from."""

import shutil

import polars as pl
import pytest
from simulated import make_rows

import rubricate
from rubricate.evaluators.distillation import Tree
from rubricate.evaluators.errors import InputError
from rubricate.resources.registry import Registration, load_dataset


@pytest.fixture
def learn(server):
    return lambda task: rubricate.learn(task, base_url=server.url, quiet=True).rubric


@pytest.mark.slow
def test_a_criterion_is_traced_to_its_rows_parent_and_node(learn, write_task, home, tmp_path):
    rubric = learn(task := write_task(make_rows(150)))
    data = load_dataset(Registration(task_file=task).task())
    tree = home.artifacts.current("notes", "mcts_tree").read("tree.json", Tree)
    learn(write_task(make_rows(60, seed=3), {"max_aspects": 1}))
    (tmp_path / "rows.csv").unlink()

    traced = rubricate.lineage(rubric.version[:7], criterion="clarity")
    [used], [clarity] = traced.data, traced.criteria
    assert data.version.startswith(used.version)
    assert {(row.id, row.row) for row in used.rows} == set(
        data.only("train").rows["id", "row"].rows()
    )
    assert (traced.proposer, traced.rubric.judge) == (tree.proposer, tree.judge)
    assert clarity.origin == "a stricter rewrite"
    assert "Flawless" in clarity.wording
    assert "Flawless" not in clarity.parents[0]
    assert tree.nodes[clarity.node].action.startswith(clarity.id)
    assert len(clarity.rows) == 8
    assert set(clarity.rows) < {row.id for row in used.rows}
    with pytest.raises(InputError, match="Did you mean 'Clarity'"):
        rubricate.lineage(rubric, criterion="clarty")

    shutil.rmtree(home.root / "artifacts" / "sub_rule_pool")
    assert len(rubricate.versions()) == 2
    with pytest.raises(InputError, match="has been deleted"):
        rubricate.lineage(rubric)


@pytest.mark.slow
def test_which_rubrics_used_this_data_and_what_changed(learn, write_task, small_search):
    rows = make_rows(100)
    first = learn(write_task(rows[:90]))
    shutil.copy("rows.csv", "copy.csv")
    relabelled = rubricate.lineage(first).data[0].rows[0].id
    next(row for row in rows if row["id"] == relabelled)["score"] %= 5
    next(row for row in rows if row["id"] == relabelled)["score"] += 1
    second = learn(write_task(rows))
    pl.DataFrame(make_rows(60, seed=9)).write_csv("other.csv")
    moved = rubricate.migrate(second, "other.csv", label="score", quiet=True).rubric

    def users(*data, **row):
        return [use.lineage.version for use in rubricate.uses(*data, **row)]

    changes = rubricate.difference(first, second)
    assert (changes.changed_rows, changes.removed_rows) == ([relabelled], [])
    assert set(changes.added_rows) <= {row["id"] for row in rows[90:]}
    assert "Calibration" in changes.facts
    assert "Judge" not in changes.facts

    assert users("copy.csv") == users("rows.csv") == [moved.version, second.version, first.version]
    assert users("other.csv") == [moved.version]
    assert users(row=changes.added_rows[0]) == [moved.version, second.version]
    assert users(rubricate.lineage(second).data[0].version[:8]) == [moved.version, second.version]
    with pytest.raises(InputError, match="neither a file nor data"):
        users("absent.csv")

    traced = rubricate.lineage(moved)
    assert [each.making for each in traced.ancestry] == ["migrated", "learned"]
    assert [c.node for c in traced.criteria] == [c.node for c in traced.parent.criteria]
    assert [use.use for use in traced.parent.data] == ["fitted", "searched"]


def test_a_version_never_changes_since_histories_hold_it():
    # A stored rubric holds its templates in full, whatever the defaults have become.
    templates = {
        "scale": "Rate its $aspect from $low ($lowest) to $high ($highest).${details}"
        "Answer with one digit.",
        "yes_no": "$description Answer Yes or No.",
        "plain": "Give a score from $low (lowest) to $high (highest). Answer with one digit.",
    }
    rubric = rubricate.Rubric(
        inputs=["text"], criteria=[{"aspect": "Clarity"}], templates=templates
    )
    assert rubric.version == "a3383f444849"
