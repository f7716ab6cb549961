"""HTTP requests to the server, sent until they are answered."""

import ssl
import uuid
from typing import Any, TypeVar

import anyio
import httpx
from pydantic import BaseModel, ValidationError

from breakfix.errors import ApiError, BreakfixError, HarnessError, UnreachableError
from breakfix.models import Problem
from breakfix.retries import Retries

Model = TypeVar("Model", bound=BaseModel)

# The server answers a reset or a step within 50 s.
TIMEOUT = httpx.Timeout(70, connect=10)
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.125, 2.0
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Api:
    def __init__(
        self,
        url: str,
        ca: str | None,
        outage_timeout: float,
        queue_timeout: float,
        transport: httpx.AsyncBaseTransport | None,
    ) -> None:
        address = httpx.URL(url)
        if address.userinfo:
            raise ValueError("the URL holds a user or a password: give a token instead")
        if address.scheme not in ("http", "https") or not address.host:
            raise ValueError(f"{url!r} is not a URL such as http://127.0.0.1:8000")
        self._outage_timeout, self._queue_timeout = outage_timeout, queue_timeout
        self._has_answered = False
        self._http = httpx.AsyncClient(
            base_url=address,
            timeout=TIMEOUT,
            verify=ssl.create_default_context(cafile=ca) if ca else True,
            # Tokens for `connect` must not go to HTTP_PROXY.
            trust_env=address.host not in LOOPBACK,
            # Waiting resets must not keep the steps of running episodes from a connection.
            limits=httpx.Limits(max_connections=None),
            transport=transport,
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def call(self, model: type[Model], method: str, path: str, token: str | None, body: Any = None) -> Model:
        text = await self.send(method, path, token, body)
        try:
            return model.model_validate_json(text)
        except ValidationError as error:
            # A reset's reply holds a token, so no input is quoted.
            first = error.errors()[0]
            raise BreakfixError(
                f"cannot read the reply to {method} {path} ({'.'.join(map(str, first['loc']))}: {first['msg']}): "
                f"is {self._http.base_url} a breakfix server of this package's release?"
            ) from None

    async def send(self, method: str, path: str, token: str | None, body: Any = None) -> str:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        if method == "POST":
            headers["Idempotency-Key"] = uuid.uuid4().hex
        request = self._http.build_request(method, path, headers=headers, json=body)
        # A step queues too, behind its own first sending.
        queue_timeout = self._queue_timeout if path == "/v1/episodes" else self._outage_timeout
        retries, began = Retries(self._outage_timeout, queue_timeout), anyio.current_time()
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                return await self._send_once(request)
            except BreakfixError as error:
                if not retries.should_retry(error, anyio.current_time() - began):
                    raise
                # An address that has never answered is more likely wrong than down.
                if isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout) and not self._has_answered:
                    raise
            await anyio.sleep(pause)
            pause = min(2 * pause, MAX_PAUSE_SECONDS)

    async def _send_once(self, request: httpx.Request) -> str:
        if self._http.is_closed:
            raise BreakfixError("the client is closed")
        try:
            reply = await self._http.send(request)
        except httpx.TransportError as error:
            cause = str(error) or type(error).__name__
            raise UnreachableError(
                f"no reply from {self._http.base_url} ({cause}): is `breakfix connect --agent` running?"
            ) from error
        self._has_answered = True
        if reply.is_success:
            return reply.text
        problem = _problem(reply)
        raise HarnessError(problem.detail) if problem.code == "harness_error" else ApiError(problem)


def _problem(reply: httpx.Response) -> Problem:
    """A proxy on the way answers with a page of its own."""
    try:
        return Problem.model_validate_json(reply.text)
    except ValidationError:
        return Problem(status=reply.status_code, title=reply.reason_phrase, detail=reply.text[:200])
