"""The blocking client. Each method runs the one of the same name in `async_client`, on the client's own thread."""

import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self, TypeVar, Unpack

import anyio.to_thread
import httpx
from anyio.from_thread import start_blocking_portal

from breakfix.async_client import END_TIMEOUT_SECONDS, Action, AsyncClient, AsyncEpisode
from breakfix.models import CauseView, EpisodeResult, EpisodeView, Observation, Prepared, ScenarioSummary, Stepped
from breakfix.options import ResetOptions

T = TypeVar("T")


class Episode:
    """See `AsyncEpisode`."""

    def __init__(self, client: "Client", inner: AsyncEpisode) -> None:
        self.id = inner.id
        self._run, self._inner = client._run, inner

    @property
    def observation(self) -> Observation:
        return self._inner.observation

    @property
    def result(self) -> EpisodeResult | None:
        return self._inner.result

    def step(self, action: Action) -> Stepped:
        return self._run(partial(self._inner.step, action))

    def observe(self) -> Observation:
        return self._run(self._inner.observe)

    def text(self) -> str:
        return self._run(self._inner.text)

    def kubeconfig(self) -> str:
        return self._run(self._inner.kubeconfig)

    def status(self) -> EpisodeView:
        return self._run(self._inner.status)

    def finish(self) -> EpisodeResult:
        return self._run(self._inner.finish)

    def end(self) -> None:
        self._run(self._inner.end)


class Client:
    """See `AsyncClient`. Threads may share a client. A forked process needs its own."""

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
        self._inner = AsyncClient(
            url, token=token, ca=ca, outage_timeout=outage_timeout, queue_timeout=queue_timeout, transport=transport
        )
        resources = ExitStack()
        self._portal = resources.enter_context(start_blocking_portal())
        resources.callback(self._portal.call, self._inner.close)
        self._close = weakref.finalize(self, resources.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    def scenarios(self) -> list[ScenarioSummary]:
        return self._run(self._inner.scenarios)

    def causes(self) -> list[CauseView]:
        return self._run(self._inner.causes)

    def action_schema(self) -> dict[str, Any]:
        return self._run(self._inner.action_schema)

    def prepare(self, **options: Unpack[ResetOptions]) -> Prepared:
        return self._run(partial(self._inner.prepare, **options))

    def start(self, **options: Unpack[ResetOptions]) -> Episode:
        return Episode(self, self._run(partial(self._inner.start, **options)))

    def join(self, id: str) -> Episode:
        return Episode(self, self._run(partial(self._inner.join, id)))

    @contextmanager
    def episode(self, **options: Unpack[ResetOptions]) -> Iterator[Episode]:
        episode = self.start(**options)
        try:
            yield episode
            episode.finish()
        finally:
            self._run(episode._inner.abandon)

    def rollouts(
        self, play: Callable[[Episode], object], count: int, *, parallel: int = 3, **options: Unpack[ResetOptions]
    ) -> list[EpisodeView]:
        """Each call of `play` has a thread of its own."""

        async def in_a_thread(episode: AsyncEpisode) -> None:
            # A thread cannot be cancelled. Its episode is given up, so its next step raises.
            await anyio.to_thread.run_sync(
                play, Episode(self, episode), abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
            )

        return self._run(partial(self._inner.rollouts, in_a_thread, count, parallel=parallel, **options))

    def _run(self, work: Callable[[], Awaitable[T]]) -> T:
        """After Ctrl-C it cancels the work and waits for it, so that the work gives up its episodes."""
        has_stopped = threading.Event()

        async def watched() -> T:
            try:
                return await work()
            finally:
                has_stopped.set()

        future = self._portal.start_task_soon(watched)
        try:
            return future.result()
        finally:
            if future.cancel():
                has_stopped.wait(END_TIMEOUT_SECONDS)
