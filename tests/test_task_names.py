"""Sources with the same file stem get different tasks."""

import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from simulated import make_rows

import rubricate
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.rubric import Rubric
from rubricate.launching import Launch
from rubricate.resources.formats import keep_dataset
from rubricate.resources.registry import load_dataset
from rubricate.resources.settings import ModelChoice
from rubricate.resources.task_names import require_name_available, require_own_production

KEYS = {"label": "score", "inputs": ["text"]}


@pytest.fixture
def register(home):
    """Register a source as `learn` does, and return its task's name."""

    def register_source(source, **keys):
        launch = Launch(home, source, KEYS | keys, ModelChoice())
        require_name_available(home, launch.task.name, launch.registration)
        home.registry.add(launch.task.name, launch.registration)
        home.artifacts.set_current(launch.task.name, keep_dataset(home.artifacts, launch.dataset))
        return launch.task.name

    return register_source


def write_rows(path, seed):
    (path := Path(path)).parent.mkdir(exist_ok=True)
    rows = pl.DataFrame(make_rows(90, seed))
    (rows.write_csv if path.suffix == ".csv" else rows.write_ndjson)(path)
    return path


def write_task_file(path, seed, extra=""):
    write_rows(Path(path).with_name(f"data{seed}.csv"), seed)
    Path(path).write_text(f"data: data{seed}.csv\n{extra}")
    return path


def test_each_file_keeps_its_own_task(register, home):
    paths = [
        write_rows(p, n) for n, p in enumerate(["a/train.csv", "b/train.csv", "a/train.jsonl"])
    ]
    paths += [write_task_file("a/train.yaml", 4), write_task_file("b/train.yaml", 5, "name: train")]

    names = list(map(register, paths))

    assert names[0] == "train"
    assert len(set(names)) == len(paths)
    assert all(re.fullmatch("train-[0-9a-f]{6}", name) for name in names[1:])
    write_rows("a/train.csv", 9)
    assert list(map(register, paths)) == list(map(register, names)) == names
    assert [home.registry.get(name).origin for name in names] == [Path(p).absolute() for p in paths]


def test_the_same_data_keeps_its_task_under_another_path(register):
    assert register(write_rows("a/train.csv", 0)) == "train"
    Path("link").symlink_to("a")
    Path("train.yaml").write_text("data: a/train.csv")
    assert (
        list(map(register, ["link/train.csv", "train.yaml", "a/../a/train.csv"])) == ["train"] * 3
    )
    shutil.move("a", "moved")
    assert register(write_rows("b/train.csv", 1)) != "train"
    assert register("moved/train.csv") == "train"


def test_a_frame_keeps_its_task_while_it_keeps_most_rows(register):
    assert register(pl.DataFrame(make_rows(90))) == "rows"
    other_name = register(pl.DataFrame(make_rows(90, seed=1)))
    assert other_name.startswith("rows-")
    assert register(pl.DataFrame(make_rows(1500))) == "rows"
    assert register(pl.DataFrame(make_rows(120, seed=1))) == other_name


def test_only_the_name_option_points_a_task_at_other_data(register, home):
    register(write_task_file("a/task.yaml", 0, "name: essays"))
    assert register(write_task_file("copy/task.yaml", 0, "name: essays")) == "essays"
    other = write_task_file("b/task.yaml", 1, "name: essays")
    with pytest.raises(InputError, match=r"copy/task\.yaml is already the task 'essays'"):
        register(other)
    assert register(other, name="essays") == "essays"
    assert home.registry.get("essays").origin == Path(other).absolute()


def test_a_rubric_is_not_measured_on_the_task_that_only_shares_its_name(register, home):
    data = Launch(home, write_rows("a/train.csv", 0), KEYS, ModelChoice()).dataset
    fields = {"name": "train", "inputs": ["text"], "criteria": [{"aspect": "Clarity"}]}
    rubric = Rubric(**fields, fitted_to=data.only("train").added_to())
    register(write_rows("b/train.csv", 1))

    for command in (rubricate.promote, rubricate.migrate):
        with pytest.raises(InputError, match=r"b/train\.csv, and the rubric was fitted to other"):
            command(rubric)
    with pytest.raises(InputError, match="Pass another --name"):
        rubricate.promote(rubric, "a/train.csv", label="score")


@pytest.mark.slow
@pytest.mark.usefixtures("small_search")
def test_two_files_with_the_same_texts_are_learned_and_promoted_apart(server, search_limits, home):
    rows = pl.read_csv(write_rows("a/train.csv", 0))
    rows.with_columns(score=pl.col("score").clip(2, 5)).write_csv(write_rows("b/train.csv", 0))
    keys = KEYS | {"search": search_limits | {"simulations": 20}, "base_url": server.url}
    first, second = (rubricate.learn(f"{d}/train.csv", quiet=True, **keys) for d in "ab")

    for learned, directory in ((first, "a"), (second, "b")):
        entry = rubricate.promote(learned.rubric, override="A test", quiet=True)
        assert entry.decision.registration.origin == Path(directory, "train.csv").absolute()
        assert entry.decision.comparison.new == learned.evaluation.headline
    # The state of a home in which the second file took over the first one's name.
    registration = home.registry.get(second.rubric.name).model_copy(update={"unique_name": None})
    home.registry.add("train", registration)
    with pytest.raises(InputError, match=r"production:train was promoted for .*a/train\.csv"):
        require_own_production(home, registration, load_dataset(registration.task()))
    with pytest.raises(InputError, match="fitted to other data"):
        rubricate.promote(first.rubric, quiet=True)
