"""Passing small values between the steps of one asset, which may run on different machines."""

import json
from typing import Any

import dagster as dg

from rubricate.resources.artifacts import ArtifactStore


class Handover(dg.IOManager):
    """As JSON in the artifact store. Dagster's default would pickle them on one machine's disk."""

    def __init__(self, artifacts: ArtifactStore) -> None:
        self._artifacts = artifacts

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        self._artifacts.write_note(json.dumps(obj), "handover", *context.get_identifier())

    def load_input(self, context: dg.InputContext) -> Any:
        assert context.upstream_output
        note = self._artifacts.read_note("handover", *context.upstream_output.get_identifier())
        assert note
        return json.loads(note)
