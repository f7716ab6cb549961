import os
import re
import subprocess
import sys
import time
from pathlib import Path

import anyio
import httpx
import pytest

import breakfix
from breakfix.actions import RolloutUndo, Wait

PACKAGE = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readme_plays_an_episode_in_a_fresh_environment(source, tmp_path):
    if source == "wheel":
        subprocess.run([UV, "build", "--quiet", "--out-dir", tmp_path, PACKAGE], check=True)
        (wanted,) = tmp_path.glob("*.whl")
    else:
        wanted = f"git+{PACKAGE.parents[1].as_uri()}#subdirectory=clients/python"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run([UV, "pip", "install", "--quiet", "--python", tmp_path / "venv", wanted], check=True)

    example = re.search(r"```python\n(.*?)```", (PACKAGE / "README.md").read_text(), re.DOTALL)[1]
    assert len(example.splitlines()) <= 10
    here = f"connect({os.environ['BREAKFIX_CONTEXT']!r}, binary={os.environ['BREAKFIX_BINARY']!r})"
    printed = subprocess.check_output(
        [tmp_path / "venv/bin/python", "-c", example.replace("connect()", here)], text=True
    )
    assert printed.splitlines()[-1].startswith("resolved ")


class LosesReplies(httpx.AsyncHTTPTransport):
    """Loses the first good reply to each reset and step."""

    def __init__(self):
        super().__init__()
        self.lost = set()

    async def handle_async_request(self, request):
        reply, key = await super().handle_async_request(request), request.headers.get("idempotency-key")
        if key and key not in self.lost and reply.status_code == 200:
            self.lost.add(key)
            await reply.aclose()
            raise httpx.ReadError("lost")
        return reply


def test_a_group_plays_one_episode_twice_and_a_lost_reply_repeats_no_step(url):
    transport, seen = LosesReplies(), []

    async def play(episode):
        seen.append({found.name: found.env_vars for found in episode.observation.deployments})
        broken = next(found for found in episode.observation.deployments if not found.health.healthy)
        # A second undo would bring the fault back.
        await episode.step(RolloutUndo(deployment=broken.name))

    async def group():
        async with breakfix.AsyncClient(url, transport=transport) as client:
            return await client.rollouts(play, 2, scenario="crash-loop", settle=False)

    views = anyio.run(group)
    assert [(view.result.outcome, len(view.steps)) for view in views] == [("resolved", 2)] * 2
    assert seen[0] == seen[1] and views[0].id != views[1].id
    assert len(transport.lost) >= 6


def test_an_episode_that_runs_out_of_time_is_truncated(url):
    with breakfix.Client(url) as client, breakfix.Env(client, scenario="crash-loop", time_limit=5) as env:
        env.reset(seed=1)
        assert env.episode.id in env.episode.kubeconfig()
        with pytest.raises(breakfix.ApiError) as refused:
            env.step({"action_type": "scale", "deployment": "api"})
        assert refused.value.problem.field == "action.replicas"
        deadline = time.monotonic() + 300
        while env.episode.status().result is None:
            assert time.monotonic() < deadline
            time.sleep(0.5)
        _, _, terminated, truncated, info = env.step(Wait())
    assert (terminated, truncated, info["result"].outcome) == (False, True, "unresolved")
