"""Telling another system that a production rubric needs attention."""

import os
from typing import Any

import dagster as dg
import requests
import tenacity
from pydantic import Field

from rubricate.evaluators.errors import RubricateError

VARIABLE = "RUBRICATE_WEBHOOK"
TIMEOUT_SECONDS, TRIES = 10, 4


class Webhook(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Receives a JSON POST when a re-audit finds a regression or cannot finish."""

    url_variable: str = Field(
        default=VARIABLE, description="The environment variable that holds the URL, a secret."
    )

    def call(self, payload: dict[str, Any]) -> RubricateError | None:
        """The error, if it could not be delivered. That never shows the URL."""
        if not (url := os.environ.get(self.url_variable, "").strip()):
            return None
        try:
            _post(url, payload)
        except requests.RequestException as error:
            cause = type(error).__name__
            if error.response is not None:
                cause = f"status {error.response.status_code}"
            return RubricateError(f"The webhook failed ({cause}). Check {self.url_variable}.")
        return None


@tenacity.retry(
    stop=tenacity.stop_after_attempt(TRIES), wait=tenacity.wait_exponential(0.5), reraise=True
)
def _post(url: str, payload: dict[str, Any]) -> None:
    requests.post(url, json=payload, timeout=TIMEOUT_SECONDS).raise_for_status()
