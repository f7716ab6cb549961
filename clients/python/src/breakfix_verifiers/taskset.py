"""A task for each scenario and seed, so that a group of rollouts plays the same episode."""

from collections.abc import Iterator

import verifiers.v1 as vf
from pydantic import Field

from breakfix import Client, chat
from breakfix.selection import choose


class BreakfixData(vf.TaskData):
    url: str | None
    scenario: str
    seed: int
    max_steps: int | None
    digest: str | None


class BreakfixTask(vf.Task[BreakfixData]):
    pass


class BreakfixConfig(vf.TasksetConfig):
    url: str | None = None
    """The server. By default BREAKFIX_URL, or the address of `breakfix connect`."""
    scenarios: list[str] = Field(default_factory=list)
    """By default all that deploy their own app."""
    seeds: list[int] = Field(default_factory=lambda: [1])
    split: str | None = None
    difficulty: str | None = None
    max_steps: int | None = None


class BreakfixTaskset(vf.Taskset[BreakfixTask, BreakfixConfig]):
    def load(self) -> Iterator[BreakfixTask]:
        config = self.config
        with Client(config.url) as client:
            chosen = choose(client.scenarios(), config.scenarios, config.split, config.difficulty)
        for seed in dict.fromkeys(config.seeds):
            for found in chosen:
                # verifiers gives one field its default in a way that mypy cannot see.
                data = BreakfixData(  # type: ignore[call-arg]
                    name=f"{found.name}-{seed}",
                    system_prompt=chat.INSTRUCTIONS,
                    # The harness adds the observation.
                    prompt="This is the namespace now.",
                    url=config.url,
                    scenario=found.name,
                    seed=seed,
                    max_steps=config.max_steps,
                    digest=found.digest,
                )
                yield BreakfixTask(data, config.task)
