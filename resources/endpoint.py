"""One OpenAI-compatible endpoint: requests, retries, and failures in plain words."""

import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import call
from typing import Any

import openai
import tenacity
from pydantic import ValidationError

from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.models import REFUSED
from rubricate.resources.deadline import enforce_deadline, set_deadline
from rubricate.resources.replies import Completion
from rubricate.resources.throttle import Throttle

# With three tries in ten failing, one request in six million then fails for good.
RETRIES = 12
# A rate limit is waited out until no request at all has been answered for this long.
PATIENCE_SECONDS = 120
# A try is given up after this long, or a multiple of the slowest answer. Each retry waits longer.
TIMEOUT_SECONDS, LONGEST_SECONDS, SLOWER = 120, 600, 4
TIMEOUTS = 6
MODEL_LIST_TIMEOUT_SECONDS = 60
_BACK_OFF = tenacity.wait_exponential(0.25, max=8) + tenacity.wait_random(0, 0.25)

Try = Callable[[Callable[[], Completion]], Completion]


class RefusedError(ModelError):
    """The server understood a request and will not answer it, so sending it again is no use."""

    @property
    def too_long(self) -> bool:
        signs = ("context", "too long", "too large", "max_model_len", "maximum model length")
        return any(sign in str(self).lower() for sign in signs)


class WrongModelError(ModelError):
    """A reply names another model than the earlier ones, as after a gateway's fallback."""


def _timeout(seconds: float) -> openai.Timeout:
    return openai.Timeout(seconds, connect=10)


def _status(error: BaseException) -> int | None:
    return error.status_code if isinstance(error, openai.APIStatusError) else None


def _never_fits(error: openai.APIStatusError) -> bool:
    """A request that is by itself over a limit on tokens a minute."""
    return error.status_code == 429 and "too large" in error.message.lower()


def _may_pass(error: BaseException) -> bool:
    """Status 200 may bring something that is no completion, such as a proxy's HTML page."""
    if not isinstance(error, openai.APIStatusError):
        return isinstance(error, openai.APIConnectionError | ValidationError | WrongModelError)
    hopeless = error.code == "insufficient_quota" or _never_fits(error)
    return not hopeless and (error.status_code in (408, 409, 429) or error.status_code >= 500)


def may_be_billed(error: BaseException) -> bool:
    """Whether the model may have answered, though no answer arrived."""
    return _status(error) in (None, 408, 504, 524)


def _pause(state: tenacity.RetryCallState) -> float:
    """As long as the server asks for, within reason."""
    error = state.outcome and state.outcome.exception()
    if isinstance(error, WrongModelError):
        return min(_BACK_OFF(state), 1)
    headers = error.response.headers if isinstance(error, openai.APIStatusError) else {}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0, min(float(headers[name]) * unit, PATIENCE_SECONDS / 2))
    return _BACK_OFF(state)


class Endpoint:
    def __init__(self, base_url: str, key: str | None, concurrency: int | None = None) -> None:
        self.base_url, self._key, self.throttle = base_url, key, Throttle(concurrency)
        http_client = openai.DefaultHttpxClient(event_hooks={"request": [enforce_deadline]})
        weakref.finalize(self, http_client.close)
        # Never None or empty: the client would then take OPENAI_API_KEY to this address.
        self._client = openai.OpenAI(
            base_url=base_url,
            api_key=key or "none",
            max_retries=0,
            timeout=_timeout(MODEL_LIST_TIMEOUT_SECONDS),
            http_client=http_client,
        )
        self._slowest = 0.0

    def served_models(self) -> list[str]:
        """Also the first contact, which fails at once where nothing is listening."""
        with self._explaining(), set_deadline(MODEL_LIST_TIMEOUT_SECONDS):
            try:
                page = self._client.with_options(max_retries=1).models.with_raw_response.list()
                return [str(model["id"]) for model in page.http_response.json()["data"]]
            except (openai.APIStatusError, ValueError, LookupError, TypeError):
                return []

    def complete(self, request: dict[str, Any], each_try: Try = call) -> Completion:
        """`each_try` is given every try to make, so that it can count them."""
        failures: list[BaseException] = []
        started = time.monotonic()

        def timeouts() -> int:
            return sum(isinstance(error, openai.APITimeoutError) for error in failures)

        def is_hopeless(state: tenacity.RetryCallState) -> bool:
            error = state.outcome and state.outcome.exception()
            assert error
            if isinstance(error, openai.APITimeoutError) or _status(error) in (429, 503):
                self.throttle.objected()
            if self.throttle.stopping.is_set():
                return True
            if _status(error) == 429:
                return time.monotonic() - max(started, self.throttle.answered_at) > PATIENCE_SECONDS
            failures.append(error)
            return len(failures) > RETRIES or timeouts() >= TIMEOUTS

        def send() -> Completion:
            patience = max(TIMEOUT_SECONDS, SLOWER * self._slowest) * 2 ** timeouts()
            return self._post(request, min(patience, LONGEST_SECONDS))

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=is_hopeless,
            wait=_pause,
            sleep=self._sleep,
            reraise=True,
        )
        with self._explaining(), self.throttle.request():
            return retrying(each_try, send)

    def _sleep(self, seconds: float) -> None:
        self.throttle.stopping.wait(seconds)

    def _post(self, request: dict[str, Any], patience: float) -> Completion:
        """The client's typed method takes several times as long over a reply with logprobs."""
        started = time.monotonic()
        with set_deadline(patience):
            body = self._client.post(
                "/chat/completions",
                body=request,
                cast_to=bytes,
                options={"security": {"bearer_auth": True}, "timeout": _timeout(patience)},
            )
        self._slowest = max(self._slowest, time.monotonic() - started)
        return Completion.model_validate_json(body)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        server = f"The server at {self.base_url}"
        try:
            yield
        except openai.APITimeoutError:
            raise ModelError(
                f"{server} does not answer in time. Check its load, or lower `concurrency` in a "
                "profile, then run again: every answer so far is kept."
            ) from None
        except openai.APIConnectionError:
            raise ModelError(
                f"{server} cannot be reached. Check that it is running and that the URL is right, "
                "then run again: every answer so far is kept."
            ) from None
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            raise ModelError(
                f"{server} did not accept the key. Set OPENAI_API_KEY or the profile's variable."
            ) from None
        except openai.NotFoundError:
            raise ModelError(
                f"{server} does not know this model or path. Check the model's name, and that "
                "the URL ends in /v1."
            ) from None
        except openai.APIStatusError as error:
            said = error.body.get("message") if isinstance(error.body, dict) else error.body
            cause = " ".join(str(said).replace(self._key or "\0", "[key]").split())[:300]
            if error.status_code in (400, 413, 422) or _never_fits(error):
                raise RefusedError(f"{REFUSED} ({cause})") from None
            raise ModelError(
                f"{server} keeps failing with status {error.status_code} ({cause}). "
                "Run again later: every answer so far is kept."
            ) from None
        except ValidationError:
            raise ModelError(
                f"{server} does not reply with chat completions. Check that the URL ends in /v1, "
                "then run again: every answer so far is kept."
            ) from None
