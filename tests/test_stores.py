"""The cache on PostgreSQL, and artifacts on S3."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
from cluster import free_port, postgres
from moto.server import ThreadedMotoServer

import rubricate
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.models import Judgment, Reply
from rubricate.resources.artifacts import Draft
from rubricate.resources.cache import Cache
from rubricate.resources.home import Home

pytestmark = pytest.mark.usefixtures("small_search")


@pytest.fixture(scope="module")
def database():
    with postgres("sesame") as port:
        yield f"postgresql://rubricate:sesame@127.0.0.1:{port}/rubricate"


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", free_port(), verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "test")
        boto3.client("s3", region_name="us-east-1").create_bucket(Bucket="rubrics")
        yield "s3://rubrics"
    server.stop()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_first_answer_stays_whoever_writes(kind, request, tmp_path):
    cache = Cache(request.getfixturevalue("database") if kind == "postgres" else tmp_path / "c")
    criteria = [str(number) for number in range(20)]

    def keep(writer):
        order = criteria[:: 1 if writer % 2 else -1]
        cache.keep_judgments(
            "j", "t", {("x", c): Judgment((0.1, 0.9), tokens=writer) for c in order}
        )

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(keep, range(8)))
    found = cache.judgments("j", "t", ["x"], criteria)
    assert (len(found), len(set(found.values()))) == (20, 1)
    cache.keep_reply("r", odd := Reply("a\0b \U0001f600 '; --"))
    assert cache.reply("r") == odd


@pytest.mark.parametrize("change", [("sesame", "hunter2"), ("postgresql", "hunter2")])
def test_a_wrong_url_is_explained_without_its_password(database, change):
    with pytest.raises(InputError, match=r"RUBRICATE_CACHE|Write the cache's URL") as raised:
        Cache(database.replace(*change))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_of_two_machines_that_build_one_artifact_the_first_wins(kind, request, tmp_path):
    place = f"{request.getfixturevalue('s3')}/race" if kind == "s3" else str(tmp_path / "shared")
    ours, theirs = (Home(tmp_path / name, artifacts=place).artifacts for name in "ab")

    def overtaken():
        theirs.reuse_or_build("kind", {}, [], lambda: Draft({"deep/file": b"theirs"}))
        return Draft({"deep/file": b"ours"})

    stored = ours.reuse_or_build("kind", {}, [], overtaken)
    assert (stored.reused, (stored.folder / "deep/file").read_bytes()) == (True, b"theirs")
    assert ours.all("kind") == [stored]
    assert (ours.all("other"), ours.current("task", "kind")) == ([], None)


@pytest.mark.slow
def test_a_new_machine_finds_everything(database, s3, write_task, server, home, monkeypatch):
    monkeypatch.setenv("RUBRICATE_CACHE", database)
    monkeypatch.setenv("RUBRICATE_ARTIFACTS", f"{s3}/team")
    learned = rubricate.learn(task := write_task(), base_url=server.url, quiet=True)
    rubricate.promote("notes", quiet=True)
    shutil.rmtree(home.root)

    assert rubricate.lineage("production:notes").version == learned.rubric.version
    assert rubricate.learn(task, base_url=server.url, quiet=True).tokens_bought == 0
    asked = len(server.judged())
    assert rubricate.score("production:notes", "rows.csv", quiet=True)["rubric_score"].count() == 90
    assert len(server.judged()) == asked
