"""The real OpenEnv client plays an episode, and leaves a second one. Usage: URL. Prints their ids."""

import json
import sys
import uuid
from collections.abc import Callable

from openenv.core.generic_client import GenericEnvClient
from repair import SCENARIO, SEED, assert_keeps_the_secret, broken_deployment, more_memory
from websockets.exceptions import ConnectionClosedOK
from websockets.sync.client import connect

url = sys.argv[1]


def fails_with(words: str, request: Callable[[], object]) -> None:
    try:
        request()
    except RuntimeError as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {words}")


def only_a_full_cluster_closes_the_socket() -> None:
    with connect(url.replace("http", "ws") + "/ws", proxy=None, open_timeout=60) as socket:
        for message, code in [
            ("{", "INVALID_JSON"),
            ('{"type": "jump"}', "UNKNOWN_TYPE"),
            ("[]", "UNKNOWN_TYPE"),
            ('{"type": "reset", "data": {"seed": -1}}', "VALIDATION_ERROR"),
            ('{"type": "step", "data": {"action_type": "submit"}}', "EXECUTION_ERROR"),
            # A node episode cannot start while the caller's episode runs.
            ('{"type": "reset", "data": {"scenario": "node-not-ready"}}', "CAPACITY_REACHED"),
        ]:
            socket.send(message)
            assert json.loads(socket.recv(60))["data"]["code"] == code, message
        try:
            raise AssertionError(socket.recv(60))
        except ConnectionClosedOK:
            pass


# Pings this frequent fail unless they are answered during a reset and a step.
client = GenericEnvClient(url, connect_timeout_s=60, websocket_ping_interval_s=0.5, websocket_ping_timeout_s=5)
with client.sync() as env:
    assert env.state()["episode_id"] is None
    first = env.reset(scenario=SCENARIO, seed=SEED, episode_id="mine")
    assert (first.reward, first.done, first.observation["step"]) == (None, False, 0)
    only_a_full_cluster_closes_the_socket()
    fails_with("VALIDATION_ERROR", lambda: env.step({"action_type": "scale"}))
    waited = env.step({"action_type": "wait", "seconds": 7, "metadata": {}})
    assert env.state() == {"episode_id": "mine", "step_count": 1, "result": None}

    broken = broken_deployment(first.metadata["text"])
    last = env.step({"action_type": "patch", **more_memory(broken)})
    if not last.done:
        last = env.step({"action_type": "submit"})
    assert last.metadata["result"]["outcome"] == "resolved" and last.reward > 0.5, last.metadata
    fails_with("has ended", lambda: env.step({"action_type": "submit"}))
    assert_keeps_the_secret(first, waited, last, env.state())

    keyed = {"task": SCENARIO, "seed": SEED, "idempotency_key": str(uuid.uuid4())}
    again = env.reset(**keyed)
    assert env.reset(**keyed).metadata["id"] == again.metadata["id"]
    assert broken_deployment(again.metadata["text"]) == broken
    assert env.state()["episode_id"] == again.metadata["id"]

print(json.dumps({"played": first.metadata["id"], "left": again.metadata["id"]}))
