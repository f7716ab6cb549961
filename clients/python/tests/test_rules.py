import json
from pathlib import Path

import pytest

from breakfix import ApiError, HarnessError, UnreachableError, actions, chat
from breakfix.models import EpisodeView, Problem, ScenarioSummary
from breakfix.retries import Retries
from breakfix.selection import choose


def refusal(status, code=None):
    return ApiError(Problem(status=status, title="", detail="", code=code))


def test_an_outage_and_a_queue_each_have_their_own_time():
    retries = Retries(outage_timeout=10, queue_timeout=100)
    tries = [
        (UnreachableError(), 0, True),
        (refusal(429), 50, True),
        (refusal(502), 60, True),
        (refusal(503), 69, True),
        (refusal(503), 70, False),
        (refusal(429), 100, False),
        (refusal(503, "still_preparing"), 500, True),
        (refusal(500), 500, False),
        (HarnessError(), 500, False),
    ]
    assert [retries.should_retry(error, now) for error, now, _ in tries] == [wanted for *_, wanted in tries]


def test_a_teams_namespace_is_broken_only_by_name():
    def scenario(name, **more):
        fields = {"difficulty": "easy", "description": "", "max_steps": 1, "time_limit": "1m", "exclusive": False}
        return ScenarioSummary(name=name, **fields | more)

    library = [
        scenario("a"),
        scenario("b", split="test", difficulty="hard"),
        scenario("teams", existing_namespace="shop"),
        scenario("off", unavailable="it needs two workers"),
    ]

    def chosen(names=(), split=None, difficulty=None):
        return [found.name for found in choose(library, names, split, difficulty)]

    assert chosen() == ["a", "b"]
    assert chosen(split="test") == chosen(difficulty="hard") == ["b"]
    assert chosen(["teams", "teams"]) == ["teams"]
    for arguments, words in [((["off"],), "two workers"), ((["c"],), "no scenario 'c'"), (([], "tset"), "split tset")]:
        with pytest.raises(ValueError, match=words):
            chosen(*arguments)


def test_each_action_is_a_class():
    schemas = json.loads((Path(__file__).parents[3] / "docs/openapi.json").read_text())["components"]["schemas"]
    for action in schemas["Move"]["oneOf"]:
        name = action["properties"]["action_type"]["const"]
        fields = getattr(actions, name.title().replace("_", "")).model_fields
        assert {*action["properties"], "diagnosis"} == set(fields)


def test_a_harness_error_has_no_figures():
    result = {"outcome": "harness_error", "score": 0, "steps": 0, "checks": [], "reason": "the fault lapsed"}
    with pytest.raises(HarnessError, match="lapsed"):
        chat.figures(EpisodeView(id="ep-1", phase="Finished", steps=[], result=result))
