"""The Dagster instance inside a home, which the command line and the web UI share."""

from pathlib import Path

import dagster as dg
from filelock import FileLock

from rubricate.assets.namespace import Namespace
from rubricate.resources.files import to_yaml, write_text
from rubricate.resources.home import Home

INSTANCE_SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # An embedded model uses every core, so a second run would only slow the first.
    "concurrency": {
        "runs": {"max_concurrent_runs": 1},
        "pools": {"default_limit": 1, "granularity": "run"},
    },
}


def instance_folder(home: Home) -> Path:
    return home.root / "dagster"


def open_instance(home: Home) -> dg.DagsterInstance:
    """Create the instance on first use, and give every known task its partition."""
    folder = instance_folder(home)
    with FileLock(home.root / "dagster.lock"):
        if not (folder / "dagster.yaml").exists():
            write_text(folder / "dagster.yaml", to_yaml(INSTANCE_SETTINGS))
        instance = dg.DagsterInstance.from_config(str(folder))
        instance.add_dynamic_partitions(str(Namespace().tasks.name), home.registry.names())
    return instance
