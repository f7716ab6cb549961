"""One rollout: starts the episode, lets the agent play it, and records breakfix's grade."""

from typing import Any

import verifiers.v1 as vf

from breakfix import AsyncClient, chat
from breakfix_verifiers.harness import PLAYED, BreakfixHarness


class BreakfixEnvConfig(vf.EnvConfig):
    # verifiers' default runtime is a hosted sandbox, and the harness runs no program.
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())


class BreakfixEnv(vf.Env[BreakfixEnvConfig]):
    async def setup(self, agents: vf.Agents) -> None:
        if not isinstance(agents.agent.harness, BreakfixHarness):
            raise ValueError("only breakfix's own harness has the episode's tools: leave --env.agent.harness unset")

    async def run(self, task: vf.Task[Any, Any, Any], agents: vf.Agents) -> None:
        data = task.data
        async with AsyncClient(data.url) as client:
            tools = await client.tools()
            async with client.episode(scenario=data.scenario, seed=data.seed, max_steps=data.max_steps) as episode:
                PLAYED.set((episode, tools))
                trace = await agents.agent.run(task)
                if not trace.ok:
                    await episode.end()
            view = await episode.status()
        trace.info["breakfix"] = view.model_dump(mode="json")
        # A provider's failure says nothing about the model, so it gets no reward.
        if trace.ok:
            figures = chat.figures(view)
            trace.record_reward("total_reward", figures.pop("total_reward"))
            trace.record_metrics(figures)
