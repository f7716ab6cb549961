"""Episodes behind Gymnasium's `reset`, `step` and `close`."""

import random
from typing import Any, Self, Unpack

from breakfix.async_client import Action
from breakfix.client import Client, Episode
from breakfix.errors import BreakfixError, EpisodeEndedError
from breakfix.models import Observation, StepInfo
from breakfix.options import ResetOptions

Info = dict[str, Any]


class Env:
    """It has no `spaces`, since actions and observations are documents. `options` apply to every reset."""

    def __init__(self, client: Client, **options: Unpack[ResetOptions]) -> None:
        self.episode: Episode | None = None
        self._client, self._options = client, options
        self._seeds, self._has_ended = random.Random(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.episode is not None:
            self.episode.abandon()

    def reset(self, *, seed: int | None = None, options: ResetOptions | None = None) -> tuple[Observation, Info]:
        """Gives up the last episode. As in Gymnasium, a seed also decides the seeds of later resets that have none."""
        self.close()
        chosen = self._options | (options or ResetOptions())
        if seed is not None:
            self._seeds.seed(seed)
            self._options.pop("seed", None)
            chosen["seed"] = seed
        elif chosen.get("seed") is None:
            chosen["seed"] = self._seeds.randrange(2**31)
        self.episode, self._has_ended = self._client.start(**chosen), False
        return self.episode.observation, {"id": self.episode.id, "seed": chosen["seed"]}

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, Info]:
        """Gives the observation, the reward, `terminated`, `truncated`, and the fields of the step's `info`."""
        episode = self.episode
        if episode is None or self._has_ended:
            raise BreakfixError("no episode is running: call reset")
        try:
            stepped = episode.step(action)
            reward, info = stepped.reward, stepped.info
        except EpisodeEndedError:
            result = episode.finish()
            # A step has carried the last reward already.
            if result.final_reward is None and result.outcome != "harness_error":
                raise
            reward, info = result.final_reward or 0.0, StepInfo(result=result, truncated=result.outcome != "resolved")
        if info.result is None:
            return episode.observation, reward, False, False, dict(info)
        self._has_ended = True
        # A harness error cuts an episode short from outside, as a time limit does.
        is_truncated = bool(info.truncated) or info.result.outcome == "harness_error"
        return episode.observation, reward, not is_truncated, is_truncated, dict(info)

    def close(self) -> None:
        """Gives up the episode, and leaves the client open."""
        episode, self.episode = self.episode, None
        if episode is not None:
            episode.end()
