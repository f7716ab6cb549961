"""An Inspect task: `inspect eval breakfix/incidents --model MODEL`."""

from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import Tool, ToolDef, ToolParams

from breakfix import chat
from breakfix.async_client import AsyncClient, AsyncEpisode
from breakfix.client import Client
from breakfix.models import ActionTool, EpisodeView
from breakfix.selection import choose

# By the sample's uuid. Inspect's store is written to the log, which must hold no token.
_CLIENTS: dict[str, AsyncClient] = {}
_EPISODES: dict[str, AsyncEpisode] = {}
STORE_KEY = "breakfix:episode"


@task
def incidents(
    scenarios: str | list[str] | None = None,
    seeds: int | list[int] = 1,
    split: str | None = None,
    difficulty: str | None = None,
    max_steps: int | None = None,
    url: str | None = None,
) -> Task:
    """A sample for each scenario and seed. Inspect's epochs repeat the same episode."""
    with Client(url) as client:
        names = [scenarios] if isinstance(scenarios, str) else scenarios or []
        chosen = choose(client.scenarios(), names, split, difficulty)
    samples = [
        Sample(
            input=[ChatMessageSystem(content=chat.INSTRUCTIONS)],
            id=f"{found.name}-{seed}",
            metadata={
                "reset": {"scenario": found.name, "seed": seed, "max_steps": max_steps},
                "difficulty": found.difficulty,
                "digest": found.digest,
            },
        )
        for found in chosen
        for seed in ([seeds] if isinstance(seeds, int) else dict.fromkeys(seeds))
    ]
    return Task(samples, setup=reset(url), solver=play(), scorer=grade(), cleanup=give_up, fail_on_error=False)


@solver
def reset(url: str | None = None) -> Solver:
    """Starts the episode in the sample's `metadata["reset"]`, and gives the model its observation and tools."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        client = _CLIENTS[state.uuid] = AsyncClient(url)
        episode = _EPISODES[state.uuid] = await client.start(**state.metadata["reset"])
        state.store.set(STORE_KEY, (await episode.status()).model_dump(mode="json"))
        state.tools = [_as_tool(tool, episode) for tool in await client.tools()]
        state.messages.append(ChatMessageUser(content=await chat.opening(episode)))
        return state

    return solve


def _as_tool(tool: ActionTool, episode: AsyncEpisode) -> Tool:
    async def execute(**kwargs: Any) -> str:
        return await chat.call(episode, tool.name, kwargs)

    # Inspect refuses a parameter that has no description.
    described = {name: {"description": name} | field for name, field in tool.parameters["properties"].items()}
    parameters = ToolParams.model_validate(tool.parameters | {"properties": described})
    # The server has already cut the output.
    return ToolDef(execute, tool.name, tool.description, parameters, max_output=0).as_tool()


@solver
def play() -> Solver:
    """Lets the model call tools until the episode ends, or until the model stops taking steps."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        episode, wasted = _EPISODES[state.uuid], 0
        while episode.result is None and wasted < chat.MAX_WASTED_REPLIES and not state.completed:
            steps = episode.observation.step
            state = await generate(state, tool_calls="single")
            if state.output.stop_reason == "model_length":
                break
            wasted = wasted + 1 if episode.observation.step == steps else 0
            if not state.output.message.tool_calls:
                state.messages.append(ChatMessageUser(content=chat.GO_ON))
        return state

    return solve


@scorer(metrics={"*": [mean(), stderr()]})
def grade() -> Scorer:
    """Submits the episode if it is still running, and gives breakfix's grade. A harness error is the sample's error."""

    async def score(state: TaskState, target: Target) -> Score:
        # A log that is scored again has only what was stored.
        if episode := _EPISODES.get(state.uuid):
            await episode.finish()
            state.store.set(STORE_KEY, (await episode.status()).model_dump(mode="json"))
        view = EpisodeView.model_validate(state.store.get(STORE_KEY))
        result = chat.graded(view)
        failures = [f"{check.name}: {check.detail}" for check in result.checks if not check.passed]
        return Score(value=chat.figures(view), answer=result.outcome, explanation="\n".join(failures))

    return score


async def give_up(state: TaskState) -> None:
    """The task's `cleanup`. Closing the client gives up an episode whose sample failed or was cancelled."""
    _EPISODES.pop(state.uuid, None)
    if client := _CLIENTS.pop(state.uuid, None):
        await client.close()
