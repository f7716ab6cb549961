"""A small agent on the REST API: breakfix eval --agent 'exec:python3 examples/agent.py'"""

import json
import os
from typing import Any
from urllib.request import Request, urlopen

EPISODE = f"{os.environ['BREAKFIX_URL']}/v1/episodes/{os.environ['BREAKFIX_EPISODE']}"
HEADERS = {"Authorization": f"Bearer {os.environ['BREAKFIX_TOKEN']}"}


def call(route: str, body: dict[str, Any] | None = None) -> Any:
    with urlopen(Request(EPISODE + route, json.dumps(body).encode() if body else None, HEADERS)) as reply:
        return json.load(reply)


def repair(name: str, pods: list[dict[str, Any]]) -> dict[str, Any]:
    """More memory for a Deployment that ran out of it, and the last release for any other."""
    for pod in pods:
        if pod["deployment"] == name and (pod["last_termination"] or {}).get("reason") == "OOMKilled":
            container = {"name": pod["containers"][0]["name"], "resources": {"limits": {"memory": "256Mi"}}}
            patch = {"spec": {"template": {"spec": {"containers": [container]}}}}
            return {"action_type": "patch", "resource_type": "deployment", "name": name, "patch": patch}
    return {"action_type": "rollout_undo", "deployment": name}


observation = call("/observation")
for deployment in observation["deployments"]:
    if not deployment["health"]["healthy"]:
        print(deployment["name"], "is unwell:", "; ".join(deployment["health"]["reasons"]), flush=True)
        if call("/step", {"action": repair(deployment["name"], observation["pods"])})["done"]:
            break
# Exiting submits.
