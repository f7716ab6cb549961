"""The chat loop. It runs in verifiers' own process, and the model's only tools are the episode's actions."""

import json
from contextvars import ContextVar
from typing import Any

import verifiers.v1 as vf
from openai import APIStatusError, AsyncOpenAI, DefaultAsyncHttpxClient
from verifiers.v1.harnesses.utils.compaction import is_context_overflow

from breakfix import AsyncEpisode, chat
from breakfix.models import ActionTool

PLAYED: ContextVar[tuple[AsyncEpisode, list[ActionTool]]] = ContextVar("played")
"""Set by the environment. A task's data is traced, so it cannot carry an episode's token."""


class BreakfixHarness(vf.Harness[vf.HarnessConfig]):
    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace[Any, Any],
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
    ) -> vf.ProgramResult:
        episode, tools = PLAYED.get()
        # The endpoint is verifiers' own, on this machine, and verifiers bounds the time.
        direct = DefaultAsyncHttpxClient(trust_env=False)
        async with AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None, http_client=direct) as model:
            try:
                await _play(model, ctx.model, data, episode, tools)
            except APIStatusError as error:
                if trace.stop_condition is None and not (trace.num_turns and is_context_overflow(error)):
                    return vf.ProgramResult(exit_code=1, stdout="", stderr=str(error))
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


async def _play(
    model: AsyncOpenAI, name: str, data: vf.TaskData, episode: AsyncEpisode, tools: list[ActionTool]
) -> None:
    functions: list[Any] = [{"type": "function", "function": tool.model_dump()} for tool in tools]
    messages: list[Any] = [
        {"role": "system", "content": data.system_prompt},
        {"role": "user", "content": f"{data.prompt_text}\n\n{await chat.opening(episode)}"},
    ]
    wasted = 0
    while episode.result is None and wasted < chat.MAX_WASTED_REPLIES:
        steps = episode.observation.step
        reply = await model.chat.completions.create(model=name, messages=messages, tools=functions)
        # Whole, since some models need their own extra fields back.
        message = reply.choices[0].message.model_dump(exclude_none=True)
        messages.append(message)
        for call in message.get("tool_calls", []):
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": await _take(episode, call)})
        if not message.get("tool_calls"):
            messages.append({"role": "user", "content": chat.GO_ON})
        wasted = wasted + 1 if episode.observation.step == steps else 0


async def _take(episode: AsyncEpisode, call: dict[str, Any]) -> str:
    function = call.get("function", {})
    try:
        arguments = json.loads(function.get("arguments") or "{}")
    except (ValueError, RecursionError) as error:
        return chat.malformed(f"the arguments are not JSON: {error}")
    if not isinstance(arguments, dict):
        return chat.malformed("the arguments are not an object")
    return await chat.call(episode, function.get("name", ""), arguments)
