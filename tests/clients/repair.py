"""What the clients do about `oom-killed`, from nothing but the observation."""

import json
import re
from typing import Any

SCENARIO = "oom-killed"
SEED = 7_301_559


def broken_deployment(text: str) -> str:
    """The first problem of an observation's text form."""
    found = re.search(r"^- deployment/([a-z-]+): ", text, re.MULTILINE)
    assert found, text
    return found[1]


def more_memory(name: str) -> dict[str, Any]:
    """The fields of a `patch` action."""
    container = {"name": "main", "resources": {"limits": {"memory": "128Mi"}}}
    patch = {"spec": {"template": {"spec": {"containers": [container]}}}}
    return {"resource_type": "deployment", "name": name, "patch": patch}


def assert_keeps_the_secret(*replies: Any) -> None:
    told = json.dumps(replies, default=str)
    assert SCENARIO not in told and str(SEED) not in told, told
