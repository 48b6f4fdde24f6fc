"""Scales, the floor of a promotion, edited rubrics and worse repairs, on an in-process judge."""

import re
import shutil
from pathlib import Path

import polars as pl
import pytest
import yaml
from fake_model import FakeModel

import rubricate
from rubricate.evaluators.bootstrap import Estimate
from rubricate.evaluators.dataset import build_dataset
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.evaluation import Result
from rubricate.evaluators.improving import uncalibrated
from rubricate.evaluators.incumbent import incumbent_scores
from rubricate.evaluators.production.comparison import Comparison, compare_rubrics
from rubricate.evaluators.production.migration import recalibrate
from rubricate.evaluators.production.scales import extend_scale, get_score_range
from rubricate.evaluators.rubric import Provenance, Rubric, Rule, Training
from rubricate.evaluators.scoring import Scorer
from rubricate.evaluators.table import Table
from rubricate.evaluators.task import Task
from rubricate.resources.registry import load_dataset
from rubricate.resources.versions import Versions

PROVENANCE = Provenance(data="x", rows=1, metric="mae", proposer="p", seed=0, node=1, tokens=1)
WORDS = ["poor", "fair", "good", "very good", "excellent"]


def answer_exactly(request):
    """Answer with the digit that the text states for the criterion's aspect."""
    message = request["messages"][0]["content"]
    aspect = re.search(r"Rate its (\w+)", message)[1].lower()
    return {re.search(rf"{aspect}=(\d)", message)[1]: 1.0}


JUDGE = FakeModel(answer_exactly)


def make_table(levels=(3, 4, 5), to_label=int, start=0):
    qualities = [levels[index % len(levels)] for index in range(120)]
    rows = [
        {
            "text": f"note {start + index} exact={quality} stretched={max(1, 2 * quality - 5)} "
            f"inverse={6 - quality} noise={1 + index * index % 7 % 5} flat=4",
            "score": to_label(quality),
            "query": f"q{index // 8}",
        }
        for index, quality in enumerate(qualities)
    ]
    return Table.of(pl.DataFrame(rows))


def make_data(table=None, **keys):
    defaults = {"name": "t", "data": "t", "label": "score", "inputs": "text", "rubric": "r"}
    task = Task(**defaults | keys)
    return build_dataset(task, table or make_table()), task


def make_rubric(aspect="Exact", **keys):
    criteria = [{"aspect": aspect, "scale": (1, 5)}]
    return Rubric(**{"inputs": ["text"], "criteria": criteria} | keys)


def make_learned_rubric():
    """A perfect rubric whose scale is the range of its training labels, 3 to 5."""
    fitted_to = make_data()[0].only("train").added_to()
    keys = {"scale": (3, 5), "calibration": ((0.5, 3), (1, 5)), "fitted_to": fitted_to}
    return make_rubric(provenance=PROVENANCE, **keys).record_fit_hash()


def compare_with(new, old, data, task):
    return compare_rubrics((new, JUDGE), old and (old, JUDGE), data, task)


def migrate_rubric(rubric, data, task):
    score_range = get_score_range(rubric, data, task, needs_units=True)
    return recalibrate(rubric, extend_scale(data, score_range).only("train"), JUDGE, score_range)


def score_levels(rubric, levels):
    texts = [(("text", f"exact={level} noise=3"),) for level in levels]
    return Scorer(rubric).totals(texts, JUDGE).tolist()


def test_scores_are_not_stretched_onto_the_observed_labels():
    comparison = compare_with(make_rubric("Stretched"), make_rubric(), *make_data(metric="mae"))
    assert (comparison.new.value, comparison.old.value) == (pytest.approx(1), 0)
    assert not comparison.passed


@pytest.mark.parametrize("metric", ["qwk", "mae", "mse"])
@pytest.mark.parametrize("levels", [(3, 4, 5), (3, 3, 3, 4, 5), (3, 4, 4, 5, 5, 5, 5)])
def test_migration_keeps_scores_in_the_units_of_the_labels(metric, levels):
    migrated = migrate_rubric(make_rubric(), *make_data(make_table(levels), metric=metric))
    assert score_levels(migrated, [3, 4, 5]) == pytest.approx([3, 4, 5], abs=0.01)


def test_a_declared_scale_is_mapped_onto():
    data, task = make_data(
        make_table(to_label=lambda q: 25 * (q - 1)), scale=(0, 100), metric="mse"
    )
    assert compare_with(make_rubric(), None, data, task).new.value == 0
    migrated = migrate_rubric(make_rubric(), data, task)
    assert score_levels(migrated, [3, 4, 5]) == pytest.approx([3, 4, 5], abs=0.01)


def test_labels_outside_the_scale_are_refused_unless_only_their_order_counts():
    table = make_table(to_label=lambda quality: 2 * quality)
    with pytest.raises(InputError, match=r"from 6 to 10, outside the rubric's scale \[1, 5\]"):
        compare_with(make_rubric(), None, *make_data(table))
    assert compare_with(make_rubric(), None, *make_data(table, metric="spearman")).passed
    with pytest.raises(InputError, match="declare their scale"):
        migrate_rubric(make_rubric(), *make_data(table, metric="spearman"))


def test_labels_that_may_have_a_smaller_scale_than_the_rubric_are_refused():
    table, rubric = make_table((1, 2, 3, 4, 5)), make_rubric(scale=(1, 10))
    with pytest.raises(InputError, match=r"may be another scale or a part of .* \[1, 10\]"):
        compare_with(rubric, None, *make_data(table))
    assert (
        compare_with(rubric, None, *make_data(table, scale=(1, 5), metric="mae")).new.value < 1e-9
    )


def load_with_incumbent(levels, scale):
    fields = {"name": "t", "data": "t", "label": "score", "inputs": "text"}
    table = Table.of(make_table(levels).rows.with_columns(old=scale[1]))
    return load_dataset(Task(**fields, incumbent={"column": "old", "scale": scale}), table)


@pytest.mark.parametrize(
    ("levels", "incumbent_scale", "expected"),
    [
        ((2, 3), (1, 5), (1, 5)),
        ((1, 2), (1, 5), (1, 5)),
        ((5, 6, 7), (1, 10), (1, 10)),
        ((40, 50, 60), (0, 100), (0, 100)),
        ((1, 3, 5), (1, 7), (1, 5)),
        ((1, 3, 5), (1, 10), (1, 5)),
        ((0, 1), (0, 10), (0, 1)),
    ],
)
def test_the_incumbent_gives_its_scale_to_a_subrange_of_labels(levels, incumbent_scale, expected):
    assert load_with_incumbent(levels, incumbent_scale).brief.scale == expected


@pytest.mark.parametrize("incumbent_scale", [(1, 10), (0, 1)])
def test_an_incumbent_is_not_mapped_onto_a_partial_scale(incumbent_scale):
    with pytest.raises(InputError, match=r"from 3 to 5, which may be only a part .* `scale`"):
        load_with_incumbent((3, 4, 5), incumbent_scale)


@pytest.mark.parametrize("keys", [{}, {"scale": (1, 5)}])
def test_a_learned_scale_is_not_stretched_when_lower_labels_arrive(keys):
    rows = pl.concat([make_table().rows, make_table((1, 2, 3, 4, 5), start=1000).rows])
    data, task = make_data(Table.of(rows), metric="mae", **keys)
    assert get_score_range(make_learned_rubric(), data, task) == (3, 5)
    migrated = migrate_rubric(make_learned_rubric(), data, task)
    assert migrated.scale == (1, 5)
    assert score_levels(migrated, [1, 4, 5]) == pytest.approx([1, 4, 5], abs=0.5)


def test_a_learned_scale_that_may_be_part_of_the_declared_one_is_refused():
    data, task = make_data(make_table((1, 2, 3, 4, 5), start=1000), scale=(1, 5))
    with pytest.raises(InputError, match="may be a part of the task's scale"):
        get_score_range(make_learned_rubric(), data, task)


def test_word_labels_are_matched_by_word():
    data, task = make_data(make_table(to_label=lambda q: WORDS[q - 1]), label_order=WORDS)
    upper_words = make_rubric(scale=(1, 3), label_order=WORDS[2:])
    assert get_score_range(upper_words, data, task) == (3, 5)
    assert get_score_range(make_rubric(scale=(0, 10)), data, task) == (1, 5)
    with pytest.raises(InputError, match="conflicts with the task's"):
        get_score_range(make_rubric(label_order=WORDS[::-1]), data, task)


def test_an_incumbent_and_a_veto_cap_are_not_stretched(tmp_path):
    table = Table.of(make_table().rows.with_columns(old="score"))
    fields = {"name": "t", "data": "t", "label": "score", "inputs": "text"}
    data = load_dataset(Task(**fields, incumbent={"column": "old", "scale": (1, 5)}), table)
    scores = incumbent_scores(
        Task(**fields, incumbent={"column": "old", "scale": (1, 5)}).incumbent, data, JUDGE
    )
    assert scores.tolist() == data.rows["label"].to_list()

    original = make_rubric(criteria=[{"aspect": "Exact", "veto": {"cap": 2}}])
    rubricate.save_rubric(original, tmp_path / "own.yaml")
    data = load_dataset(Task(**fields, improve=str(tmp_path / "own.yaml")), table)
    assert uncalibrated(original, data.brief.scale).criteria[0].veto.cap == 2


@pytest.mark.parametrize("metric", ["qwk", "mae", "mse", "spearman", "kendall", "map", "ndcg"])
def test_a_first_promotion_must_beat_a_constant(metric):
    data, task = make_data(make_table((1, 2, 3, 4, 5)), metric=metric, group="query")
    passed = {
        aspect: compare_with(make_rubric(aspect), None, data, task).passed
        for aspect in ("Exact", "Inverse", "Noise", "Flat")
    }
    assert passed == {"Exact": True, "Inverse": False, "Noise": False, "Flat": False}


def test_a_first_promotion_on_pairs_must_beat_chance():
    sides = {"chosen": "exact=5 inverse=1", "rejected": "exact=2 inverse=4"}
    rows = [{side: f"note {n} {text}" for side, text in sides.items()} for n in range(60)]
    task = Task(name="t", data="t", chosen="chosen", rejected="rejected", rubric="r")
    data = build_dataset(task, Table.of(pl.DataFrame(rows)), "text")
    assert compare_with(make_rubric(), None, data, task).passed
    assert not compare_with(make_rubric("Inverse"), None, data, task).passed


def test_beating_a_useless_rubric_is_not_enough():
    comparison = compare_with(make_rubric("Flat"), make_rubric("Inverse"), *make_data(metric="mae"))
    assert comparison.lead.low > 0
    assert not comparison.passed
    assert "not clearly better than a constant score" in comparison.verdict


def test_an_unmeasured_or_undecidable_comparison_does_not_pass():
    assert not compare_with(make_rubric(), None, *make_data(label=())).passed
    clear, undecidable = Estimate(0.5, 0.4, 0.6), Estimate(0.5, -2, 2, "too few groups")

    def build_comparison(lead, lead_over_constant):
        constant = Result("Constant", {}, lead_over_constant, 50)
        return Comparison("qwk", 50, clear, clear, lead, constant=constant)

    assert build_comparison(clear, clear).passed
    for leads in ((undecidable, clear), (clear, undecidable)):
        assert not build_comparison(*leads).passed
        assert "too few groups to tell" in build_comparison(*leads).verdict


@pytest.fixture
def fitted():
    criteria = [{"aspect": "Exact", "weight": 0.75}, {"aspect": "Noise", "weight": 0.25}]
    return make_rubric(
        criteria=criteria,
        calibration=((0, 2), (1, 4)),
        rules=[Rule(criteria=[{"aspect": "Exact"}])],
        provenance=PROVENANCE,
    ).record_fit_hash()


def write_edited(rubric, edit):
    rubricate.save_rubric(rubric, "edited.yaml")
    fields = yaml.safe_load(Path("edited.yaml").read_text())
    edit(fields)
    Path("edited.yaml").write_text(f"# A comment\n{yaml.safe_dump(fields)}")
    return "edited.yaml"


EDITS = {
    "description": lambda fields: fields["criteria"][0].update(description="Be strict."),
    "aspect": lambda fields: fields["criteria"][0].update(aspect="Other"),
    "weight": lambda fields: fields["criteria"][0].update(weight=3),
    "added": lambda fields: fields["criteria"].append({"aspect": "Tone"}),
    "removed": lambda fields: fields["criteria"].pop(),
    "instruction": lambda fields: fields.update(instruction="Be harsh."),
    "inputs": lambda fields: fields.update(inputs=["title", "text"]),
    "scale": lambda fields: fields.update(scale=[0, 10]),
    "score": lambda fields: fields.update(score="top"),
    "pooling": lambda fields: fields.update(pooling="odds"),
    "templates": lambda fields: fields["templates"].update(highest="best"),
}
HARMLESS_EDITS = {
    "name": lambda fields: fields.update(name="renamed"),
    "lock": lambda fields: fields["criteria"][0].update(locked=True),
    "order": lambda fields: fields["criteria"].reverse(),
    "veto": lambda fields: fields["criteria"].append({"aspect": "Safe", "veto": True, "weight": 0}),
    "percentages": lambda fields: [c.update(weight=100 * c["weight"]) for c in fields["criteria"]],
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_invalidates_the_calibration(edit, fitted):
    with pytest.raises(InputError, match=r"edited\.yaml was edited .* `rubricate migrate`"):
        rubricate.score(write_edited(fitted, edit), ["exact=3"])


@pytest.mark.parametrize("edit", HARMLESS_EDITS.values(), ids=HARMLESS_EDITS)
def test_a_harmless_edit_keeps_the_calibration_and_rules(edit, fitted, home):
    loaded = Versions(home).load(write_edited(fitted, edit))
    assert (loaded.calibration, loaded.high_value_rules) == (fitted.calibration, fitted.rules)


def test_every_command_refuses_a_rubric_that_was_edited_in_python(fitted, write_task):
    first, second = fitted.criteria
    original_id, reworded = first.id, first.model_copy(update={"description": "Be strict."})
    assert reworded.id != original_id
    edited, task = fitted.model_copy(update={"criteria": (reworded, second)}), write_task()
    calls = [
        lambda: rubricate.Reward(edited),
        lambda: rubricate.audit(edited, task),
        lambda: rubricate.audit(fitted, task, compare=[edited]),
        lambda: rubricate.repair(edited, task),
        lambda: rubricate.promote(edited, task, override="A reason"),
        lambda: edited.require_judge(JUDGE.identity),
    ]
    for call in calls:
        with pytest.raises(InputError, match="edited after its calibration was fitted"):
            call()


def test_deleting_the_calibration_also_disables_the_stale_rules(fitted, home):
    def edit(fields):
        EDITS["aspect"](fields)
        del fields["calibration"]

    [rule] = Versions(home).load(write_edited(fitted, edit)).high_value_rules
    assert [criterion.aspect for criterion in rule.criteria] == ["Other", "Noise"]


def test_migration_refits_an_edited_rubric_and_keeps_its_weights(fitted):
    edited = rubricate.load_rubric(write_edited(fitted, EDITS["weight"]))
    migrated = migrate_rubric(edited, *make_data())
    assert [criterion.weight for criterion in migrated.criteria] == [3, 0.25]
    assert (migrated.is_edited, migrated.rules) == (False, ())
    assert score_levels(migrated, [3, 4, 5]) == pytest.approx([3, 4, 5], abs=0.1)


def test_the_hash_survives_saving_a_question_that_has_a_scale():
    question = {"aspect": "A", "kind": "flaw", "description": "Rude?", "scale": (0, 3)}
    rubricate.save_rubric(make_rubric(criteria=[question]).record_fit_hash(), "saved.yaml")
    assert not rubricate.load_rubric("saved.yaml").is_edited


def test_an_edited_trained_rubric_is_refused(home):
    trained = make_rubric(training=Training(reply_tokens=8)).record_fit_hash()
    with pytest.raises(InputError, match="edited after its judge was trained"):
        Versions(home).load(write_edited(trained, EDITS["description"]))


def test_a_changed_weight_shows_without_a_hash_or_a_home(fitted, home):
    unhashed = fitted.model_copy(update={"fit_hash": ""})
    assert Versions(home).load(unhashed).version == fitted.version
    with pytest.raises(InputError, match="was edited"):
        Versions(home).load(write_edited(unhashed, EDITS["weight"]))


@pytest.mark.parametrize("kind", ["rubric", "repaired_rubric", "migrated_rubric", "trained_rubric"])
def test_a_file_without_a_hash_is_checked_against_the_home(kind, home):
    shutil.unpack_archive(
        Path(__file__).with_name("homes") / "format-1-all-kinds.tar.xz", home.root
    )
    stored = [Versions(home).load(a.folder / "rubric.yaml") for a in home.artifacts.all(kind)]
    rubric = next(rubric for rubric in stored if rubric.belongs_to_judge)
    assert not rubric.fit_hash
    assert Versions(home).load(write_edited(rubric, HARMLESS_EDITS["name"])).name == "renamed"
    with pytest.raises(InputError, match="was edited"):
        Versions(home).load(write_edited(rubric, EDITS["description"]))


@pytest.mark.slow
def test_a_worse_repair_is_used_only_knowingly(write_task, hand_written, server):
    regression = "Against version abc, on held-out rows the repair took accuracy from 83% to 59%."
    original = rubricate.load_rubric(hand_written)
    rubricate.save_rubric(original.model_copy(update={"worse_than_original": regression}), "r.yaml")
    keys = {"base_url": server.url, "quiet": True}

    with pytest.raises(InputError, match=r"83% to 59%.* delete the key `worse_than_original`"):
        rubricate.score("r.yaml", ["clarity=3"], **keys)
    with pytest.raises(rubricate.RubricateError, match=r"83% to 59%.* --override"):
        rubricate.promote("r.yaml", write_task(), **keys)
    entry = rubricate.promote("r.yaml", write_task(), override="Harder to fool", **keys)
    assert (entry.decision.override, entry.decision.version) == ("Harder to fool", original.version)
    assert rubricate.score("production:notes", ["clarity=3"], **keys)["rubric_score"].count() == 1
