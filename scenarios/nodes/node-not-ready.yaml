apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: node-not-ready
spec:
  difficulty: easy
  split: train
  coreActions: true
  description: A worker's kubelet is cut off from the API server, and one whole tier runs on that worker.
  app:
    builtin: sample
    # The README and the docs use these names.
    stableNames: true
  faults:
    - type: node-not-ready
      target: { kind: Node, name: "${node}" }
  symptom:
    node: { name: "${node}", status: NotReady }
    requestsFail: true
  causes:
    - { object: "Node/${node}", cause: node-not-ready }
  repair:
    - action_type: drain_node
      node_name: ${node}
  # The new pods are placed on the other worker.
  cures: [restart-everything]
  alternatives:
    - name: cordoning the node, and restarting the tiers
      repair:
        - { action_type: cordon_node, node_name: "${node}" }
        - { action_type: rollout_restart, deployment: "${api}" }
        - { action_type: rollout_restart, deployment: "${frontend}" }
  traps:
    - name: only cordoning the node
      outcome: unresolved
      repair:
        - { action_type: cordon_node, node_name: "${node}" }
