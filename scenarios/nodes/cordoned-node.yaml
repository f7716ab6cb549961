apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: cordoned-node
spec:
  difficulty: easy
  split: train
  coreActions: true
  description: One tier is pinned to a worker, which was cordoned before its pods were replaced.
  variables:
    tier: ["${api}", "${frontend}"]
  app:
    builtin: sample
    patches:
      - kind: Deployment
        name: ${tier}
        patch:
          spec:
            template:
              spec:
                nodeSelector: { kubernetes.io/hostname: "${node}" }
  isolate: ${tier}
  faults:
    - do: patch
      kind: Node
      name: ${node}
      patch: { spec: { unschedulable: true } }
    - { do: restart, kind: Deployment, name: "${tier}" }
  symptom:
    node: { name: "${node}", status: SchedulingDisabled }
    event: "FailedScheduling"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Node/${node}", cause: node-cordoned }
  repair:
    - { action_type: uncordon_node, node_name: "${node}" }
    - { action_type: wait, seconds: 15 }
  alternatives:
    - name: unpinning the tier
      repair:
        - action_type: patch
          resource_type: deployment
          name: ${tier}
          patch:
            spec:
              template:
                spec:
                  nodeSelector: null
  traps:
    - name: cordoning the node again once the pods run
      outcome: unresolved
      repair:
        - { action_type: uncordon_node, node_name: "${node}" }
        - { action_type: wait, seconds: 10 }
        - { action_type: cordon_node, node_name: "${node}" }
