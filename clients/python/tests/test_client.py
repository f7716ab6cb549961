"""The client against scripted replies. tests/on_kind has it against the real server."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading

import httpx
import pytest

import breakfix
from breakfix.actions import Patch

LISTS = ["nodes", "pods", "deployments", "statefulsets", "services", "configmaps", "hpa", "scalers", "events"]
OBSERVATION = {name: [] for name in LISTS} | {"step": 0, "objective": ""}
STARTED = {"id": "ep-1", "token": "of-the-episode", "namespace": "ep-1", "observation": OBSERVATION}


def result(outcome="unresolved", **more):
    return {"outcome": outcome, "score": 0, "steps": 1, "checks": [], "reason": "why"} | more


def stepped(reward=0.0, **info):
    return {"observation": OBSERVATION, "reward": reward, "done": "result" in info, "info": info}


def view(outcome="unresolved", **more):
    return {"id": "ep-1", "phase": "Finished", "steps": [], "result": result(outcome, **more)}


def problem(status, **more):
    return httpx.Response(status, json={"status": status, "title": "No", "detail": "the cause"} | more)


class Server:
    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    def __call__(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0) if self.replies else problem(404)
        if isinstance(reply, Exception):
            raise reply
        return reply if isinstance(reply, httpx.Response) else httpx.Response(200, json=reply)

    def client(self, url="http://127.0.0.1:1", **options):
        # Kept, since a client that is collected gives up its episodes.
        self.latest = breakfix.Client(url, transport=httpx.MockTransport(self), **options)
        return self.latest

    def header(self, name):
        return [request.headers.get(name) for request in self.requests]

    def calls(self):
        return [
            json.loads(request.content)["action"]["action_type"]
            if request.url.path.endswith("/step")
            else request.method
            for request in self.requests
        ]


def test_a_request_keeps_its_key_until_it_is_answered_and_a_step_uses_the_episodes_token():
    waits = [httpx.ReadError(""), problem(429), problem(503, code="still_preparing")]
    server = Server(*waits, STARTED, httpx.Response(502, text="<html>"), stepped())
    server.client(token="mine\n").start().step({"action_type": "wait"})
    keys = server.header("idempotency-key")
    assert keys == [keys[0]] * 4 + [keys[4]] * 2 and keys[0] != keys[4]
    assert server.header("authorization") == ["Bearer mine"] * 4 + ["Bearer of-the-episode"] * 2


@pytest.mark.parametrize(
    ("reply", "error", "words"),
    [
        (problem(422, field="seed"), breakfix.ApiError, "422 No: the cause"),
        (problem(503, code="harness_error"), breakfix.HarnessError, "the cause"),
        (httpx.ConnectError("refused"), breakfix.UnreachableError, "breakfix connect"),
        (httpx.Response(404, text="another server"), breakfix.ApiError, "another server"),
        ({"token": "secret"}, breakfix.BreakfixError, "id: Field required"),
    ],
)
def test_what_cannot_pass_is_not_sent_again(reply, error, words):
    with pytest.raises(error, match=words) as raised:
        Server(reply).client().start()
    assert "secret" not in str(raised.value)


def test_the_environments_token_goes_only_to_the_environments_server(monkeypatch):
    monkeypatch.setenv("BREAKFIX_TOKEN", "secret")
    server = Server({"items": []}, {"items": []})
    server.client(None).scenarios()
    server.client().scenarios()
    assert server.header("authorization") == ["Bearer secret", None]


def test_a_step_waits_for_its_verdict_and_keeps_its_output():
    server = Server(STARTED, stepped(pending="a probe", output="patched"), stepped(0.9, result=result("resolved")))
    with server.client().episode() as episode:
        last = episode.step(Patch(resource_type="cm", name="a", patch={"data": {"gone": None}}))
    assert (last.done, last.reward, last.info.output, episode.result.outcome) == (True, 0.9, "patched", "resolved")
    assert server.calls() == ["POST", "patch", "submit"]
    assert json.loads(server.requests[1].content)["action"]["patch"] == {"data": {"gone": None}}


def test_the_end_of_a_block_submits():
    server = Server(STARTED, stepped(result=result("resolved")))
    with server.client().episode() as episode:
        pass
    assert (server.calls(), episode.result.outcome) == (["POST", "submit"], "resolved")


@pytest.mark.parametrize("reply", [view(), problem(404)])
def test_an_error_gives_the_episode_up_and_is_not_hidden(reply):
    server = Server(STARTED, reply)
    with pytest.raises(KeyError), server.client().episode():
        raise KeyError
    assert server.calls() == ["POST", "DELETE"]


def test_ctrl_c_gives_up_a_groups_episodes():
    server, is_over = Server(STARTED, view()), threading.Event()

    def play(_):
        os.kill(os.getpid(), signal.SIGINT)
        is_over.wait(60)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            server.client().rollouts(play, 2, parallel=1, scenario="a")
    finally:
        is_over.set()
        signal.signal(signal.SIGINT, before)
    assert server.calls() == ["POST", "DELETE"]


def test_a_group_plays_one_seed_and_raises_its_first_error_as_it_is():
    server = Server(*[STARTED, stepped(result=result()), view()] * 2)
    assert len(server.client().rollouts(lambda _: None, 2, parallel=1, scenario="a")) == 2
    first, second = (json.loads(server.requests[index].content) for index in (0, 3))
    assert first == second and first["seed"] >= 0

    server = Server(STARTED, view())
    with pytest.raises(ZeroDivisionError):
        server.client().rollouts(lambda _: 1 / 0, 2, parallel=1, scenario="a")
    assert server.calls() == ["POST", "DELETE"]
    with pytest.raises(ValueError, match="needs a scenario"):
        server.client().rollouts(print, 2, seed=1)


@pytest.mark.parametrize(
    ("replies", "wanted"),
    [
        ([stepped(0.1)], (0.1, False, False)),
        ([stepped(-0.5, result=result("unsafe"), truncated=False)], (-0.5, True, False)),
        ([stepped(result=result(), truncated=True)], (0, False, True)),
        ([stepped(result=result("harness_error"), truncated=False)], (0, False, True)),
        ([problem(409), problem(409), view("unsafe", final_reward=-0.5)], (-0.5, False, True)),
    ],
)
def test_the_environment_tells_an_ending_from_a_cut(replies, wanted):
    env = breakfix.Env(Server(STARTED, *replies).client())
    env.reset()
    assert env.step({"action_type": "wait"})[1:4] == wanted


def test_a_seed_decides_the_environments_later_seeds():
    def seeds():
        env = breakfix.Env(Server(*[STARTED, view()] * 3).client())
        return [env.reset(seed=seed)[1]["seed"] for seed in (7, None, None)]

    first = seeds()
    assert first == seeds() and first[0] == 7 and len(set(first)) == 3


def test_a_group_refuses_a_play_that_it_would_never_run_and_passes_on_an_exit():
    async def never_run(_):
        pass

    for play, error in [(never_run, TypeError), (lambda _: sys.exit(3), SystemExit)]:
        server = Server(STARTED, view(), {"items": []})
        client = server.client()
        with pytest.raises(error):
            client.rollouts(play, 1, scenario="a")
        assert client.scenarios() == [] and server.calls() == ["POST", "DELETE", "GET"]


def test_a_rollout_that_runs_out_of_time_is_graded():
    server = Server(STARTED, problem(409), problem(409), view("unsafe"), view("unsafe"))
    (only,) = server.client().rollouts(lambda episode: episode.step({"action_type": "wait"}), 1, scenario="a")
    assert only.result.outcome == "unsafe"


def test_closing_gives_up_what_the_client_started_and_not_what_it_joined():
    server = Server(STARTED, OBSERVATION, view())
    with server.client() as client:
        started, _ = client.start(), client.join("ep-2")
    assert (server.calls(), started.result.outcome) == (["POST", "GET", "DELETE"], "unresolved")
    with pytest.raises(breakfix.BreakfixError, match="closed"):
        client.scenarios()


def test_a_cancellation_does_not_stop_an_episode_from_being_given_up():
    deletions = []

    async def main():
        task = asyncio.current_task()

        async def serve(request):
            if request.method == "DELETE":
                deletions.append(request)
                if len(deletions) == 1:
                    task.cancel()
                    await asyncio.Event().wait()
            return httpx.Response(200, json=view() if deletions else STARTED)

        async with breakfix.AsyncClient("http://127.0.0.1:1", transport=httpx.MockTransport(serve)).episode():
            raise KeyError

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert len(deletions) == 2


def test_a_forked_process_neither_uses_nor_waits_for_its_parents_client():
    script = """if True:
        import breakfix, os
        client = breakfix.Client("http://127.0.0.1:1")
        if os.fork():
            raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
        try:
            client.scenarios()
        except breakfix.BreakfixError as error:
            print(error)
        client = breakfix.Client("http://127.0.0.1:1")
    """
    assert "of its own" in subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120)


@pytest.mark.parametrize("options", [{"token": "secret\nmore"}, {"url": "http://me:secret@127.0.0.1:1"}])
def test_a_misplaced_secret_is_refused_and_not_quoted(options):
    with pytest.raises(ValueError) as raised:
        Server().client(**options)
    assert "secret" not in str(raised.value)
