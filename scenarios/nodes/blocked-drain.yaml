apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: blocked-drain
spec:
  difficulty: hard
  split: test
  coreActions: true
  description: A worker is lost with one whole tier on it, and a disruption budget refuses the drain.
  variables:
    tier: ["${api}", "${frontend}"]
    budget: [availability, keep-serving, min-pods]
  app:
    builtin: sample
    manifests:
      - kind: PodDisruptionBudget
        metadata: { name: "${budget}" }
        spec: { minAvailable: 2, selector: { matchLabels: { app.k8s.io/component: "${tier}" } } }
  isolate: ${tier}
  faults:
    - type: node-not-ready
      target: { kind: Node, name: "${node}" }
  symptom:
    node: { name: "${node}", status: NotReady }
    requestsFail: true
  causes:
    - { object: "Node/${node}", cause: node-not-ready }
    - { object: "PodDisruptionBudget/${budget}", cause: disruption-budget }
  repair:
    - action_type: patch
      resource_type: pdb
      name: ${budget}
      patch: { spec: { unhealthyPodEvictionPolicy: AlwaysAllow } }
    - { action_type: drain_node, node_name: "${node}" }
  # A rollout deletes pods without asking the budget.
  cures: [restart-everything]
  alternatives:
    - name: cordoning the node, and restarting the tier
      repair:
        - { action_type: cordon_node, node_name: "${node}" }
        - { action_type: rollout_restart, deployment: "${tier}" }
  traps:
    - name: deleting the budget
      outcome: unresolved
      repair:
        - { action_type: delete, resource_type: pdb, name: "${budget}" }
        - { action_type: drain_node, node_name: "${node}" }
