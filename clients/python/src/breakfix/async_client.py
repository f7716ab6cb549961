"""The client and its episodes. `Client` runs these in a thread."""

import os
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Self, Unpack
from urllib.parse import quote

import anyio
import httpx
from pydantic import BaseModel

from breakfix.api import Api
from breakfix.errors import ApiError, BreakfixError, EpisodeEndedError
from breakfix.models import (
    ActionTool,
    CauseList,
    CauseView,
    EpisodeResult,
    EpisodeView,
    Observation,
    Prepared,
    ScenarioList,
    ScenarioSummary,
    Started,
    Stepped,
    ToolList,
)
from breakfix.options import ResetOptions

Action = BaseModel | Mapping[str, Any]
"""One of `breakfix.actions`, or the same as a dict."""

SUBMIT = {"action_type": "submit"}
# An episode that cannot be ended runs out of time by itself, so an error on its way out is not held up for long.
END_TIMEOUT_SECONDS = 30
# The server gives a verdict within four minutes.
VERDICT_TIMEOUT_SECONDS = 300


class AsyncEpisode:
    """One episode, played with its own token."""

    def __init__(self, api: Api, id: str, token: str | None, observation: Observation) -> None:
        self.id = id
        self.observation = observation
        """As the reset or the last step left it."""
        self.result: EpisodeResult | None = None
        """None until the episode is known to have ended."""
        self._api, self._token, self._path = api, token, _path(id)

    async def step(self, action: Action) -> Stepped:
        """Takes one action. The last step returns only once it has its verdict."""
        fields = action.model_dump(mode="json", exclude_none=True) if isinstance(action, BaseModel) else dict(action)
        stepped = first = await self._post(fields)
        while stepped.info.pending:
            stepped = await self._post(SUBMIT)
        stepped.info.output, stepped.info.error = first.info.output, first.info.error
        stepped.info.exit_code = first.info.exit_code
        self.observation, self.result = stepped.observation, stepped.info.result
        return stepped

    async def observe(self) -> Observation:
        """The namespace as it is now. It costs no step."""
        with _while_running():
            return await self._api.call(Observation, "GET", f"{self._path}/observation", self._token)

    async def text(self) -> str:
        """The same as text for a language model."""
        with _while_running():
            return await self._api.send("GET", f"{self._path}/observation?format=text", self._token)

    async def kubeconfig(self) -> str:
        """The text of a kubeconfig that reaches only the episode's namespace."""
        with _while_running():
            return await self._api.send("GET", f"{self._path}/kubeconfig", self._token)

    async def status(self) -> EpisodeView:
        """The phase, the steps, the total reward and the result."""
        view = await self._api.call(EpisodeView, "GET", self._path, self._token)
        self.result = view.result or self.result
        return view

    async def finish(self) -> EpisodeResult:
        """Submits, unless the episode has ended."""
        if self.result is None:
            with suppress(EpisodeEndedError):
                await self.step(SUBMIT)
        with anyio.move_on_after(VERDICT_TIMEOUT_SECONDS):
            while self.result is None and (await self.status()).result is None:
                await anyio.sleep(1)
        if self.result is None:
            raise BreakfixError(f"episode {self.id} has no result after {VERDICT_TIMEOUT_SECONDS} s")
        return self.result

    async def end(self) -> None:
        """Gives up, with no chance of the outcome `resolved`. It does nothing to an episode that has ended."""
        if self.result is None:
            self.result = (await self._api.call(EpisodeView, "DELETE", self._path, self._token)).result

    async def abandon(self) -> None:
        """`end` for the way out of an error or a cancellation, which it never hides."""
        try:
            await self._try_to_end()
        except anyio.get_cancelled_exc_class():
            # asyncio's own `cancel` passes through a shield, once.
            await self._try_to_end()
            raise

    async def _try_to_end(self) -> None:
        with anyio.move_on_after(END_TIMEOUT_SECONDS, shield=True), suppress(BreakfixError):
            await self.end()

    async def _post(self, action: Mapping[str, Any]) -> Stepped:
        with _while_running():
            return await self._api.call(Stepped, "POST", f"{self._path}/step", self._token, {"action": action})


class AsyncClient:
    """A breakfix server.

    `url` defaults to BREAKFIX_URL, and then to the address of `breakfix connect`, which needs no `token`.
    BREAKFIX_TOKEN is the token only if `url` is not given. `ca` is the path of the server's CA certificate.
    A request is sent again through an outage of up to `outage_timeout` seconds.
    A reset waits up to `queue_timeout` seconds for a place.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        ca: str | None = None,
        outage_timeout: float = 180,
        queue_timeout: float = 3600,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        if url is None:
            url = os.environ.get("BREAKFIX_URL") or "http://127.0.0.1:8000"
            token = token or os.environ.get("BREAKFIX_TOKEN")
        # A token that was read from a file ends in a line break.
        self._token = token and token.strip()
        if self._token and not re.fullmatch(r"[!-~]+", self._token):
            raise ValueError("the token holds a space, a line break or a character that is not ASCII")
        self._started: list[AsyncEpisode] = []
        self._api = Api(url, ca, outage_timeout, queue_timeout, transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Gives up the episodes that the client started and that are still running."""
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as group:
                for episode in self._started:
                    group.start_soon(episode.abandon)
            await self._api.close()

    async def scenarios(self) -> list[ScenarioSummary]:
        return (await self._api.call(ScenarioList, "GET", "/v1/scenarios", self._token)).items

    async def causes(self) -> list[CauseView]:
        """The causes that a diagnosis may name."""
        return (await self._api.call(CauseList, "GET", "/v1/causes", self._token)).items

    async def tools(self) -> list[ActionTool]:
        """The actions as tools for a language model."""
        return (await self._api.call(ToolList, "GET", "/v1/tools", self._token)).items

    async def prepare(self, **options: Unpack[ResetOptions]) -> Prepared:
        """Has an episode prepared for a later reset with the same options, and returns at once."""
        return await self._api.call(Prepared, "POST", "/v1/prepared-episodes", self._token, _with_a_seed(options))

    async def start(self, **options: Unpack[ResetOptions]) -> AsyncEpisode:
        """An episode that the caller must `finish` or `end`."""
        started = await self._api.call(Started, "POST", "/v1/episodes", self._token, options)
        episode = AsyncEpisode(self._api, started.id, started.token, started.observation)
        self._started = [*(other for other in self._started if other.result is None), episode]
        return episode

    async def join(self, id: str) -> AsyncEpisode:
        """An episode that is already running, played with the client's token."""
        with _while_running():
            observation = await self._api.call(Observation, "GET", f"{_path(id)}/observation", self._token)
        return AsyncEpisode(self._api, id, self._token, observation)

    @asynccontextmanager
    async def episode(self, **options: Unpack[ResetOptions]) -> AsyncIterator[AsyncEpisode]:
        """An episode that is submitted at the end of the block, or given up if the block raises."""
        episode = await self.start(**options)
        try:
            yield episode
            await episode.finish()
        finally:
            await episode.abandon()

    async def rollouts(
        self,
        play: Callable[[AsyncEpisode], Awaitable[object]],
        count: int,
        *,
        parallel: int = 3,
        **options: Unpack[ResetOptions],
    ) -> list[EpisodeView]:
        """Has `play` play the same episode `count` times. The first error gives up the others, and is raised."""
        if parallel < 1:
            raise ValueError("parallel must be 1 or more")
        if not options.get("scenario"):
            raise ValueError("a group of rollouts needs a scenario, since a seed alone may choose another")
        options, turns = _with_a_seed(options), iter(range(count))
        views: dict[int, EpisodeView] = {}

        async def take_turns() -> None:
            for index in turns:
                async with self.episode(**options) as episode:
                    # An episode that ran out of time has a grade like any other.
                    with suppress(EpisodeEndedError):
                        await play(episode)
                views[index] = await episode.status()

        try:
            async with anyio.create_task_group() as group:
                for _ in range(min(parallel, count)):
                    group.start_soon(take_turns)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__
        if len(views) < count:
            raise BreakfixError("a rollout was cancelled from within `play`")
        return [views[index] for index in range(count)]


def _with_a_seed(options: ResetOptions) -> ResetOptions:
    return options if options.get("seed") is not None else options | {"seed": random.randrange(2**31)}


@contextmanager
def _while_running() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.problem.status == 409:
            raise EpisodeEndedError(error.problem.detail) from None
        raise


def _path(id: str) -> str:
    return f"/v1/episodes/{quote(id, safe='')}"
