"""From pods and NetworkPolicies to one node's nftables rules.

A pod's connection is judged in both directions on the node where it begins. That node knows a new pod's address from
the CNI at once, and the other nodes learn it a second later.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

Json = Mapping[str, Any]
ALL_PODS = "10.244.0.0/16"


@dataclass(frozen=True)
class Pod:
    address: str
    namespace: str
    labels: Mapping[str, str]
    namespace_labels: Mapping[str, str]
    ports: list[Json]


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    def holds(term: Json) -> bool:
        is_in = labels.get(term["key"]) in term.get("values", [])
        exists = term["key"] in labels
        return {"In": is_in, "NotIn": not is_in, "Exists": exists, "DoesNotExist": not exists}[term["operator"]]

    wanted = selector.get("matchLabels", {})
    return wanted.items() <= labels.items() and all(map(holds, selector.get("matchExpressions", [])))


def is_peer(peer: Json, namespace: str, pod: Pod) -> bool:
    if "namespaceSelector" in peer:
        is_in_scope = selects(peer["namespaceSelector"], pod.namespace_labels)
    else:
        is_in_scope = pod.namespace == namespace
    return is_in_scope and selects(peer.get("podSelector", {}), pod.labels)


def addresses(field: str, pods: Iterable[Pod]) -> list[str]:
    """A match for the pods, or none at all if there are no pods."""
    listed = ", ".join(sorted({pod.address for pod in pods}))
    return [f"ip {field} {{ {listed} }}"] if listed else []


def peer_matches(field: str, peers: list[Json], namespace: str, pods: list[Pod]) -> list[str]:
    if not peers:
        return [""]
    selectors = [peer for peer in peers if "ipBlock" not in peer]
    matches = addresses(field, (pod for pod in pods if any(is_peer(peer, namespace, pod) for peer in selectors)))
    for block in (peer["ipBlock"] for peer in peers if "ipBlock" in peer):
        if ":" not in block["cidr"]:
            exceptions = (f" ip {field} != {cidr}" for cidr in block.get("except", []))
            matches.append(f"ip {field} {block['cidr']}" + "".join(exceptions))
    return matches


def port_matches(ports: list[Json], pods: list[Pod]) -> Iterator[str]:
    if not ports:
        yield ""
    for port in ports:
        protocol, number = port.get("protocol", "TCP").lower(), port.get("port")
        if number is None:
            yield f"meta l4proto {protocol}"
        elif isinstance(number, int):
            yield f"{protocol} dport {number}-{port.get('endPort', number)}"
        else:
            for pod in pods:
                named = (it for it in pod.ports if (it.get("name"), it["protocol"].lower()) == (number, protocol))
                yield from (f"ip daddr {pod.address} {protocol} dport {it['containerPort']}" for it in named)


def chain(direction: str, policies: list[Json], subjects: list[Pod], pods: list[Pod]) -> Iterator[str]:
    """Returns from the chain for what a policy allows, and drops the rest for each pod that a policy selects."""
    own, other, peers = ("saddr", "daddr", "to") if direction == "Egress" else ("daddr", "saddr", "from")
    isolated: list[Pod] = []
    for policy in (policy for policy in policies if direction in policy["spec"]["policyTypes"]):
        namespace, spec = policy["metadata"]["namespace"], policy["spec"]
        selected = [pod for pod in subjects if is_peer({"podSelector": spec.get("podSelector", {})}, namespace, pod)]
        isolated += selected
        for subject in addresses(own, selected):
            for rule in spec.get(direction.lower(), []):
                for peer in peer_matches(other, rule.get(peers, []), namespace, pods):
                    yield from (f"{subject} {peer} {port} return" for port in port_matches(rule.get("ports", []), pods))
    yield from (f"{subject} drop" for subject in addresses(own, isolated))


def render(pod_range: str, local: list[Pod], pods: list[Pod], policies: list[Json]) -> str:
    """`local` are those of `pods` that have an address of `pod_range`. Any other sender from that range is dropped."""
    known = [f"{match} return" for match in addresses("saddr", local)]
    chains = {
        "known": [*known, "drop"],
        "egress": list(chain("Egress", policies, local, pods)),
        "ingress": list(chain("Ingress", policies, pods, pods)),
        # After kube-proxy's filter, so that a Service with no endpoints still refuses at once.
        "forward": [
            "type filter hook forward priority 10",
            "ct state established,related accept",
            f"ip saddr {ALL_PODS} ip saddr != {pod_range} accept",
            f"ip saddr {pod_range} jump known",
            "jump egress",
            "jump ingress",
        ],
        "input": [
            "type filter hook input priority 10",
            "ct state established,related accept",
            f"ip saddr {pod_range} jump known",
            "jump egress",
        ],
    }
    body = "".join(f"chain {name} {{\n" + "\n".join(rules) + "\n}\n" for name, rules in chains.items())
    return f"table ip policies\nflush table ip policies\ntable ip policies {{\n{body}}}\n"
