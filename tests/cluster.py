"""The services of docker-compose.yml, as plain processes on loopback."""

import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def program(name):
    """Debian keeps PostgreSQL's programs off the path."""
    places = [Path(sys.executable).parent, *Path("/usr/lib/postgresql").glob("*/bin")]
    found = shutil.which(name, path=os.pathsep.join([*map(str, places), os.environ["PATH"]]))
    return found or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is missing")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def wait_for(find, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "It did not happen in time"
        time.sleep(0.3)
    return found


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def started(command, stop=signal.SIGKILL, **options):
    """A program, which ends with the block, as does all that it has started."""
    line = [program(command[0]), *map(str, command[1:])]
    with subprocess.Popen(line, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            for sent in (stop, signal.SIGKILL):
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, sent)
                    process.wait(20)


@contextmanager
def postgres(password):
    """Yields its port. It has the user and the database `rubricate`."""
    # PostgreSQL refuses to run as root.
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        own = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        options = ["-U", "rubricate", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8"]
        subprocess.run([program("initdb"), "data", "--no-sync", *options], check=True, **own)
        line = ["postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", port, "-k", folder]
        with started(line, signal.SIGQUIT, **own):
            create = [program("createdb"), "-h", "127.0.0.1", "-p", str(port), "-U", "rubricate"]
            wait_for(
                lambda: not subprocess.call([*create, "rubricate"], env={"PGPASSWORD": password}),
                60,
            )
            yield port


class Cluster(ExitStack):
    """Its processes have the compose file's commands and variables, with addresses on loopback."""

    def __init__(self, home):
        super().__init__()
        self.home, self.password, self._code_port = home, secrets.token_hex(12), free_port()

    def __enter__(self):
        with ExitStack() as stack:
            database, broker = stack.enter_context(postgres(self.password)), free_port()
            line = ["redis-server", "--bind", "127.0.0.1", "--port", broker, "--save", ""]
            stack.enter_context(started([*line, "--requirepass", self.password]))
            wait_for(lambda: listens(broker))
            self.push(stack.pop_all())

        def local(value):
            value = re.sub(r"\$\{\w+_PASSWORD:\?.*?\}", self.password, value)
            value = value.replace("postgres:5432", f"127.0.0.1:{database}")
            return value.replace("redis:6379", f"127.0.0.1:{broker}")

        self.variables = {k: local(v) for k, v in SERVICES["worker"]["environment"].items()} | {
            "RUBRICATE_HOME": str(self.home),
            "DAGSTER_HOME": str(self.home / "dagster"),
            "RUBRICATE_LEASE_SECONDS": "8",
        }
        (self.home / "dagster").mkdir(parents=True)
        (self.home / "tasks").mkdir()
        shutil.copy(ROOT / "deploy" / "dagster.yaml", self.home / "dagster")
        workspace = (ROOT / "deploy" / "workspace.yaml").read_text()
        (self.home / "workspace.yaml").write_text(self._on_loopback(workspace))
        return self

    def start_daemon(self, **options):
        self.start("code", **options)
        wait_for(lambda: listens(self._code_port))
        self.start("daemon", **options)

    def _on_loopback(self, text):
        text = text.replace("0.0.0.0", "127.0.0.1").replace("host: code", "host: 127.0.0.1")
        return text.replace("4000", str(self._code_port))

    def start(self, service, *more, **options):
        line = [*shlex.split(self._on_loopback(SERVICES[service]["command"])), *more]
        return self.enter_context(started(line, **self._setting, **options))

    def dagster(self, *arguments):
        subprocess.run([program("dagster"), *arguments], check=True, **self._setting)

    @property
    def _setting(self):
        return {"env": os.environ | self.variables, "cwd": self.home}
