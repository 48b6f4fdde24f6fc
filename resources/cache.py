"""The durable cache of everything that was bought from a model."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock
from pydantic import TypeAdapter
from pydantic_core import from_json
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.models import Judgment, ModelIdentity, Reply
from rubricate.resources.extras import require_extra

# The hashes of a text and a criterion.
Cell = tuple[str, str]

FORMAT = 1
# Any number, under which workers that start together take turns to create the tables.
SCHEMA_LOCK = 7_827_422

_REPLY = TypeAdapter(Reply)
_JUDGMENT_KEY = ("judge", "template", "text", "criterion")
_schema = sql.MetaData()
_judgments = sql.Table(
    "judgments",
    _schema,
    *(sql.Column(key, sql.Text, primary_key=True) for key in _JUDGMENT_KEY),
    sql.Column("probabilities", sql.JSON, nullable=False),
    sql.Column("tokens", sql.Integer, nullable=False),
    sql.Column("run_id", sql.BigInteger, server_default="0"),
    sqlite_with_rowid=False,
)
_states = sql.Table(
    "states",
    _schema,
    *(sql.Column(key, sql.Text, primary_key=True) for key in _JUDGMENT_KEY),
    sql.Column("tokens", sql.Integer, nullable=False),
    sql.Column("states", sql.LargeBinary, nullable=False),
)
_records = sql.Table(
    "records",
    _schema,
    sql.Column("kind", sql.Text, primary_key=True),
    sql.Column("key", sql.Text, primary_key=True),
    sql.Column("value", sql.JSON, nullable=False),
)
_accounts = sql.Table(
    "accounts",
    _schema,
    sql.Column("run", sql.Text, primary_key=True),
    sql.Column("tokens", sql.BigInteger, nullable=False),
    sql.Column("money", sql.Double, nullable=False),
)


def _create_tables(connection: sql.Connection) -> None:
    """Also adds `run_id` to a cache that was created without it. Call it under the schema lock."""
    _schema.create_all(connection)
    if all(each["name"] != "run_id" for each in sql.inspect(connection).get_columns("judgments")):
        connection.exec_driver_sql("ALTER TABLE judgments ADD COLUMN run_id BIGINT DEFAULT 0")


def _explain(failure: sql.engine.ExceptionContext) -> None:
    """A full disk, mostly. The error's own message would show the statement's values."""
    if failure.engine and isinstance(failure.original_exception, sqlite3.DatabaseError):
        raise InputError(
            f"Cannot use {failure.engine.url.database}: {failure.original_exception}. Check that "
            "its disk has room, and run again: every answer that was stored is kept."
        )


def _open_sqlite(path: Path) -> sql.Engine:
    path.parent.mkdir(parents=True, exist_ok=True)
    url = sql.URL.create("sqlite", database=str(path))
    engine = sql.create_engine(url, connect_args={"timeout": 60}, json_deserializer=from_json)
    sql.event.listen(engine, "handle_error", _explain)
    # A power cut may then lose the last answers, but a crash loses none, and neither corrupts.
    sql.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous=NORMAL"))
    with FileLock(f"{path}.lock"), engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        _create_tables(connection)
    return engine


def _open_in_memory() -> sql.Engine:
    """The database lives in one connection, for which threads wait their turn."""
    engine = sql.create_engine(
        "sqlite://",
        connect_args={"check_same_thread": False},
        poolclass=sql.QueuePool,
        pool_size=1,
        max_overflow=0,
        json_deserializer=from_json,
    )
    _schema.create_all(engine)
    return engine


@cache
def _open_postgres(address: str) -> sql.Engine:
    """One pool for a process, however many steps a worker runs. No error shows the password."""
    require_extra("cluster")
    try:
        url = sql.make_url(address)
        if url.get_backend_name() not in ("postgres", "postgresql"):
            raise ValueError
        engine = sql.create_engine(url.set(drivername="postgresql+psycopg2"), pool_pre_ping=True)
        with engine.begin() as connection:
            connection.execute(sql.select(sql.func.pg_advisory_xact_lock(SCHEMA_LOCK)))
            _create_tables(connection)
    except (ArgumentError, ValueError):
        raise InputError(
            "Write the cache's URL as postgresql://USER:PASSWORD@HOST/DATABASE."
        ) from None
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise InputError(f"Cannot open the cache ({cause}). Check RUBRICATE_CACHE.") from None
    return engine


@contextmanager
def empty_cache() -> Iterator["Cache"]:
    """For judgments that must be fresh. It is in memory, and is gone when the block ends."""
    temporary = Cache(None)
    try:
        yield temporary
    finally:
        temporary.engine.dispose()


class Cache:
    """Safe to share between threads and processes. The first answer stored under a key stays."""

    def __init__(self, location: Path | str | None) -> None:
        """`location` is the path of an SQLite file, the URL of a PostgreSQL database, or None for a
        cache in memory."""
        self._is_sqlite = not isinstance(location, str)
        if isinstance(location, str):
            self._engine = _open_postgres(location)
        else:
            self._engine = _open_sqlite(location) if location else _open_in_memory()
        self.location = self._engine.url.render_as_string(hide_password=True)
        self._insert_into = sqlite.insert if self._is_sqlite else postgresql.insert
        if (version := self.record("cache", "format")) is None:
            self.keep_record("cache", "format", FORMAT)
        elif version > FORMAT:
            raise InputError(
                f"{self._engine.url.database} was written by a newer Rubricate. Upgrade to open it."
            )

    @property
    def engine(self) -> sql.Engine:
        return self._engine

    def judgments(
        self, judge: str, template: str, texts: Sequence[str], criteria: Sequence[str]
    ) -> dict[Cell, Judgment]:
        """What is known of these texts and criteria, by the hashes of both."""
        column = _judgments.c
        query = sql.select(
            column.text, column.criterion, column.probabilities, column.tokens, column.run_id
        ).where(column.judge == judge, column.template == template, column.criterion.in_(criteria))
        with self._engine.connect() as connection:
            return {
                (text, criterion): Judgment(tuple(probabilities), tokens=tokens, run_id=run_id)
                for start in range(0, len(texts), 500)
                for text, criterion, probabilities, tokens, run_id in connection.execute(
                    query.where(column.text.in_(texts[start : start + 500]))
                ).all()
            }

    def load_states(
        self, judge: str, template: str, texts: Sequence[str], criterion: str
    ) -> dict[str, Judgment]:
        """The judgments that hold hidden states, by the hash of their text."""
        column = _states.c
        query = sql.select(column.text, column.tokens, column.states).where(
            column.judge == judge, column.template == template, column.criterion == criterion
        )
        with self._engine.connect() as connection:
            return {
                text: Judgment(tokens=tokens, states=states)
                for start in range(0, len(texts), 500)
                for text, tokens, states in connection.execute(
                    query.where(column.text.in_(texts[start : start + 500]))
                ).all()
            }

    def keep_judgments(self, judge: str, template: str, judgments: Mapping[Cell, Judgment]) -> None:
        """Store judgments by text and criterion. A missing one is no answer, and is not kept."""
        rows = [
            {"judge": judge, "template": template, "text": text, "criterion": criterion}
            | {"tokens": found.tokens}
            | (
                {"states": found.states}
                if found.states
                else {"probabilities": found.probabilities, "run_id": found.run_id}
            )
            # In one order, or two writers of the same text could deadlock.
            for (text, criterion), found in sorted(judgments.items())
            if not found.missing
        ]
        self._insert(_judgments, [row for row in rows if "states" not in row])
        self._insert(_states, [row for row in rows if "states" in row])

    def reply(self, key: str) -> Reply | None:
        fields = self.record("reply", key)
        return _REPLY.validate_python(fields) if fields else None

    def keep_reply(self, key: str, reply: Reply, read: Sequence[str] = ()) -> None:
        """`read` marks the texts that its prompt showed, which it may quote."""
        if not reply.missing:
            self.keep_record("reply", key, asdict(reply) | {"read": read})

    def note_inputs(self, names: Sequence[str]) -> None:
        """A text's hash covers its inputs' names, so a purge must know which were in use."""
        self.keep_record("inputs", fingerprint(names), names)

    def judged_inputs(self) -> Sequence[list[str]]:
        with self._engine.connect() as connection:
            query = sql.select(_records.c.value).where(_records.c.kind == "inputs")
            return connection.scalars(query).all()

    def epoch(self, endpoint: str, observed: ModelIdentity) -> ModelIdentity:
        """The identity first seen at this endpoint that answers like `observed`, or else itself."""
        number = 0
        while True:
            self.keep_record("epoch", f"{endpoint}/{number}", observed.model_dump(mode="json"))
            known = ModelIdentity.model_validate(self.record("epoch", f"{endpoint}/{number}"))
            if known.judges_like(observed):
                while epoch := self.record("ended", fingerprint(known)):
                    known = known.model_copy(update={"epoch": epoch})
                return known
            number += 1

    def next_epoch(self, identity: ModelIdentity) -> ModelIdentity:
        """For a model that has changed though its canaries have not.

        An epoch is a time, since a count would not be comparable with a rubric's from another home.
        """
        key = fingerprint(identity)
        self.keep_record("ended", key, max(int(time.time()), identity.epoch + 1))
        return identity.model_copy(update={"epoch": self.record("ended", key)})

    def spend(self, run: str, tokens: int, money: float) -> tuple[int, float]:
        """Add to a run's account, and return its new totals."""
        column = _accounts.c
        added = {"tokens": column.tokens + tokens, "money": column.money + money}
        opening = self._insert_into(_accounts).values(run=run, tokens=tokens, money=money)
        change = opening.on_conflict_do_update(index_elements=["run"], set_=added)
        with self._engine.begin() as connection:
            tokens, money = connection.execute(change.returning(column.tokens, column.money)).one()
        return tokens, money

    def forget(self, texts: Sequence[str], openings: set[str]) -> tuple[int, int]:
        """Delete the judgments of these hashes, and the replies to prompts that showed a text
        with one of these `opening_marks`. Returns how many there were of each.

        Every hidden state of a judge and template that has one of these texts is deleted too,
        since the states of a text's padded copies are stored under other hashes.
        """
        record, judged = _records.c, 0
        is_reply = record.kind == "reply"
        with self._engine.begin() as connection:
            for start in range(0, len(texts), 500):
                chosen = _judgments.c.text.in_(texts[start : start + 500])
                judged += connection.execute(_judgments.delete().where(chosen)).rowcount
                scope = _states.c.judge, _states.c.template
                affected = sql.select(*scope).where(_states.c.text.in_(texts[start : start + 500]))
                connection.execute(
                    _states.delete().where(sql.tuple_(*scope).in_(affected.correlate(None)))
                )
            replies = connection.execute(sql.select(record.key, record.value).where(is_reply))
            keys = [key for key, value in replies if openings.intersection(value.get("read", ()))]
            for key in keys:
                connection.execute(_records.delete().where(is_reply, record.key == key))
        # Until then, what was deleted still lies in the files.
        with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql(
                "VACUUM" if self._is_sqlite else "VACUUM FULL records, states"
            )
            if self._is_sqlite:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        return judged, len(keys)

    def record(self, kind: str, key: str) -> Any:
        query = sql.select(_records.c.value).where(_records.c.kind == kind, _records.c.key == key)
        with self._engine.connect() as connection:
            return connection.scalar(query)

    def keep_record(self, kind: str, key: str, value: object) -> None:
        self._insert(_records, [{"kind": kind, "key": key, "value": value}])

    def _insert(self, table: sql.Table, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            with self._engine.begin() as connection:
                connection.execute(self._insert_into(table).on_conflict_do_nothing(), rows)
