"""Keeps schemathesis inside the episode and the namespace that its test made, and that episode alive."""

import os
from typing import Any

import schemathesis

OURS = {"id": os.environ["EPISODE"], "namespace": os.environ["NAMESPACE"], "ns": os.environ["NAMESPACE"]}


@schemathesis.hook
def before_call(context: schemathesis.HookContext, case: schemathesis.Case, kwargs: dict[str, Any]) -> None:
    for name in OURS.keys() & (case.path_parameters or {}).keys():
        case.path_parameters[name] = OURS[name]
    action = case.body.get("action") if isinstance(case.body, dict) else None
    if isinstance(action, dict) and action.get("action_type") in ("submit", "wait"):
        action.update(action_type="wait", seconds=0)
    if case.path in ("/reset", "/v1/episodes", "/v1/prepared-episodes"):
        # Each valid reset would start an app. The test checks one real reply of each route by itself.
        case.body = {**case.body, "scenario": "not-there"} if isinstance(case.body, dict) else ["no options"]
