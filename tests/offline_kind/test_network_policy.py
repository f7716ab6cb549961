from network_policy.rules import Pod, chain

WEB = Pod("10.244.1.2", "a", {"app": "web"}, {"team": "x"}, [])
DB = Pod("10.244.2.2", "a", {"app": "db"}, {"team": "x"}, [{"name": "sql", "protocol": "TCP", "containerPort": 5432}])
OTHER = Pod("10.244.2.3", "b", {"app": "web"}, {}, [])
PODS = [WEB, DB, OTHER]
TO_DB = "ip daddr { 10.244.2.2 }"


def ingress(*rules):
    spec = {"podSelector": {"matchLabels": {"app": "db"}}, "policyTypes": ["Ingress"], "ingress": list(rules)}
    *allowed, last = chain("Ingress", [{"metadata": {"namespace": "a"}, "spec": spec}], PODS, PODS)
    assert last == f"{TO_DB} drop"
    return [" ".join(line.removeprefix(TO_DB).split()) for line in allowed]


def test_a_pod_selector_means_the_policys_own_namespace():
    assert ingress({"from": [{"podSelector": {"matchLabels": {"app": "web"}}}]}) == ["ip saddr { 10.244.1.2 } return"]


def test_a_rule_whose_peers_do_not_exist_allows_nothing_and_an_empty_one_all():
    assert ingress({"from": [{"podSelector": {"matchLabels": {"app": "none"}}}]}) == []
    assert ingress() == []
    assert ingress({}) == ["return"]


def test_namespaces_blocks_and_ports():
    no_team = {"namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}}
    assert ingress({"from": [no_team], "ports": [{"port": 1, "endPort": 9}]}) == [
        "ip saddr { 10.244.2.3 } tcp dport 1-9 return"
    ]
    assert ingress({"from": [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.1.0.0/16"]}}]}) == [
        "ip saddr 10.0.0.0/8 ip saddr != 10.1.0.0/16 return"
    ]
    assert ingress({"ports": [{"port": "sql"}, {"port": "none"}]}) == ["ip daddr 10.244.2.2 tcp dport 5432 return"]
