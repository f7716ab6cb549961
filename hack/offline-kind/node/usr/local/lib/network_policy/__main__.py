"""Keeps the node's rules in step with the cluster."""

import json
import socket
import subprocess
import threading
import time
from pathlib import Path
from typing import Any

from . import rules
from .watch import Watch

CNI_CONFIG = Path("/etc/cni/net.d/10-pods.conflist")
CNI_RESULTS = Path("/var/lib/cni/results")
# Shorter than the time from a pod's address to its first container's start.
PAUSE_SECONDS = 0.1


def cni_addresses() -> dict[str, str]:
    """By pod UID. A pod that has had several sandboxes has the latest one's address."""
    found = {}
    for path in sorted(CNI_RESULTS.glob("pods-*"), key=lambda path: path.stat().st_mtime):
        cached = json.loads(path.read_text())
        found[dict(cached["cniArgs"])["K8S_POD_UID"]] = cached["result"]["ips"][0]["address"].split("/")[0]
    return found


def has_own_network(pod: Any) -> bool:
    return not pod["spec"].get("hostNetwork") and pod["status"]["phase"] not in ("Succeeded", "Failed")


def is_local(pod: Any) -> bool:
    return bool(pod["spec"].get("nodeName") == socket.gethostname())


def ruleset(pod_range: str, pods: list[Any], namespaces: list[Any], policies: list[Any]) -> str:
    labels = {namespace["metadata"]["name"]: namespace["metadata"]["labels"] for namespace in namespaces}
    from_cni, everyone, local = cni_addresses(), [], []
    for pod in pods:
        metadata = pod["metadata"]
        address = from_cni.get(metadata["uid"]) if is_local(pod) else pod["status"].get("podIP")
        if address and metadata["namespace"] in labels:
            ports = [port for container in pod["spec"]["containers"] for port in container.get("ports", [])]
            namespace = metadata["namespace"]
            everyone.append(rules.Pod(address, namespace, metadata.get("labels", {}), labels[namespace], ports))
            local += everyone[-1:] if is_local(pod) else []
    return rules.render(pod_range, local, everyone, policies)


def main() -> None:
    while not CNI_CONFIG.exists():
        time.sleep(PAUSE_SECONDS)
    pod_range = json.loads(CNI_CONFIG.read_text())["plugins"][0]["ipam"]["ranges"][0][0]["subnet"]
    changed, applied = threading.Event(), ""
    paths = ("/api/v1/pods", "/api/v1/namespaces", "/apis/networking.k8s.io/v1/networkpolicies")
    pods, namespaces, policies = watches = [Watch(path, changed) for path in paths]
    for watch in watches:
        watch.is_listed.wait()
    while changed.wait():
        changed.clear()
        running = list(filter(has_own_network, pods.items()))
        try:
            wanted = ruleset(pod_range, running, namespaces.items(), policies.items())
        except (FileNotFoundError, json.JSONDecodeError):
            # The CNI was writing or removing a result.
            wanted = applied
            changed.set()
        if wanted != applied:
            subprocess.run(["nft", "--file", "-"], input=wanted, text=True, check=True)
            applied = wanted
        # The CNI tells nobody when it has given such a pod its address.
        if any(is_local(pod) and not pod["status"].get("podIP") for pod in running):
            changed.set()
        time.sleep(PAUSE_SECONDS)


main()
