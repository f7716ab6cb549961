"""The blocking client. Each method runs the one of the same name in `async_client`, on the client's own thread."""

import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Self, TypeVar, Unpack

import anyio.to_thread
import httpx
from anyio.from_thread import BlockingPortal

from breakfix.async_client import END_TIMEOUT_SECONDS, Action, AsyncClient, AsyncEpisode
from breakfix.errors import BreakfixError
from breakfix.models import (
    ActionTool,
    CauseView,
    EpisodeResult,
    EpisodeView,
    Observation,
    Prepared,
    ScenarioSummary,
    Stepped,
)
from breakfix.options import ResetOptions

T = TypeVar("T")


class _ExitError(Exception):
    """Carries a `play`'s exit through the event loop, which the exit itself would stop."""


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

    def abandon(self) -> None:
        with suppress(BreakfixError):
            self._run(self._inner.abandon)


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
        self._portal, self._pid = _start_portal(), os.getpid()
        self._close = weakref.finalize(self, _release, self._portal, self._inner, self._pid)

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

    def tools(self) -> list[ActionTool]:
        return self._run(self._inner.tools)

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
            episode.abandon()

    def rollouts(
        self, play: Callable[[Episode], object], count: int, *, parallel: int = 3, **options: Unpack[ResetOptions]
    ) -> list[EpisodeView]:
        """Each call of `play` has a thread of its own."""

        def run_play(episode: AsyncEpisode) -> None:
            try:
                played = play(Episode(self, episode))
            except (SystemExit, KeyboardInterrupt) as error:
                raise _ExitError from error
            if isinstance(played, Coroutine):
                played.close()
                raise TypeError("`play` is asynchronous: use AsyncClient")

        async def in_a_thread(episode: AsyncEpisode) -> None:
            # A thread cannot be cancelled. Its episode is given up, so its next step raises.
            await anyio.to_thread.run_sync(run_play, episode, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))

        try:
            return self._run(partial(self._inner.rollouts, in_a_thread, count, parallel=parallel, **options))
        except _ExitError as error:
            raise error.__cause__ or error from None

    def _run(self, work: Callable[[], Awaitable[T]]) -> T:
        """After Ctrl-C it cancels the work and waits for it, so that the work gives up its episodes."""
        if os.getpid() != self._pid:
            raise BreakfixError("a forked process needs a Client of its own")
        if not self._close.alive:
            raise BreakfixError("the client is closed")
        has_stopped = threading.Event()
        scopes: list[anyio.CancelScope] = []

        async def watched() -> T:
            try:
                with anyio.CancelScope() as scope:
                    scopes.append(scope)
                    return await work()
                raise BreakfixError("the call was interrupted")
            finally:
                has_stopped.set()

        try:
            return self._portal.call(watched)
        finally:
            if scopes and not has_stopped.is_set():
                self._portal.call(scopes[0].cancel)
                has_stopped.wait(END_TIMEOUT_SECONDS)


def _start_portal() -> BlockingPortal:
    """anyio's `start_blocking_portal` would make a forked process wait at its exit for a thread that it lacks."""
    started: Future[BlockingPortal] = Future()

    async def serve() -> None:
        async with BlockingPortal() as portal:
            started.set_result(portal)
            await portal.sleep_until_stopped()

    threading.Thread(target=anyio.run, args=(serve,), name="breakfix", daemon=True).start()
    return started.result()


def _release(portal: BlockingPortal, client: AsyncClient, pid: int) -> None:
    if os.getpid() == pid:
        portal.call(client.close)
        portal.call(portal.stop, True)
