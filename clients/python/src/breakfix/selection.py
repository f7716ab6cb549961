"""Which scenarios a data set has."""

from collections.abc import Sequence

from breakfix.models import ScenarioSummary


def choose(
    scenarios: Sequence[ScenarioSummary], names: Sequence[str], split: str | None, difficulty: str | None
) -> list[ScenarioSummary]:
    """With no `names`, all that the cluster can play and that deploy their own app."""
    known = {scenario.name: scenario for scenario in scenarios}
    for name in names:
        if name not in known:
            raise ValueError(f"there is no scenario {name!r}: choose from {', '.join(known)}")
        if known[name].unavailable:
            raise ValueError(f"this cluster cannot play {name}: {known[name].unavailable}")
    named = [known[name] for name in dict.fromkeys(names)]
    playable = named or [found for found in scenarios if not found.unavailable and not found.existing_namespace]
    chosen = [found for found in playable if split in (None, found.split) and difficulty in (None, found.difficulty)]
    if not chosen:
        raise ValueError(
            f"no scenario is left with the split {split or 'any'} and the difficulty {difficulty or 'any'}"
        )
    return chosen
