apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: tainted-node
spec:
  difficulty: easy
  split: test
  coreActions: true
  description: One tier is pinned to a worker, which was tainted before its pods were replaced.
  variables:
    tier: ["${api}", "${frontend}"]
    key: [maintenance, dedicated, kernel-upgrade]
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
      patch: { spec: { taints: [{ key: "${key}", value: "true", effect: NoSchedule }] } }
    - { do: restart, kind: Deployment, name: "${tier}" }
  symptom:
    event: "untolerated taint"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Node/${node}", cause: node-tainted }
  repair:
    - action_type: patch
      resource_type: node
      name: ${node}
      patch: { spec: { taints: null } }
    - { action_type: wait, seconds: 15 }
  alternatives:
    - name: tolerating the taint
      repair:
        - action_type: patch
          resource_type: deployment
          name: ${tier}
          patch:
            spec:
              template:
                spec:
                  tolerations: [{ key: "${key}", operator: Exists }]
  traps:
    - name: uncordoning the node
      outcome: unresolved
      repair:
        - { action_type: uncordon_node, node_name: "${node}" }
