# Generated from docs/openapi.json by `make generate`.

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict


class ResetOptions(TypedDict):
    """How to start an episode. Every field is optional."""

    invalid_actions: NotRequired[Literal["error", "penalize"] | None]
    """With `penalize`, a malformed action costs a step and comes back in `info.error`."""
    keep_namespace: NotRequired[bool | None]
    """If the episode cannot be prepared, its namespace stays until the Episode is deleted or pruned."""
    max_steps: NotRequired[int | None]
    noise: NotRequired[bool | None]
    """Whether the seed adds harmless distractions to an app that has them. True by default."""
    reuse: NotRequired[bool | None]
    """Whether the sample app may be one that an earlier episode left untouched. The episode is then played by steps alone."""
    scenario: NotRequired[str | None]
    """By default the seed picks one."""
    seed: NotRequired[int | None]
    """Random by default. The same scenario and seed give the same episode."""
    settle: NotRequired[bool | None]
    """Whether a write waits for its effect, and ends the episode if the repair holds. True by default."""
    status_set: NotRequired[Literal["full", "symptoms", "phases"] | None]
    """Fewer pod statuses, for typed clients that know fewer."""
    time_limit: NotRequired[float | str | None]
    """Seconds, or a duration such as `10m`; 90 minutes at most. The clock starts when reset answers."""
