apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: node-selector
spec:
  difficulty: easy
  split: train
  coreActions: true
  description: A release asks for a node label that no node has.
  variables:
    tier: ["${api}", "${frontend}"]
    selector: [{ disktype: ssd }, { topology.kubernetes.io/zone: eu-west-1d }, { pool: high-memory }]
  app: { builtin: sample }
  startBroken: true
  faults:
    - do: patch
      kind: Deployment
      name: ${tier}
      patch:
        spec:
          template:
            spec:
              nodeSelector: ${selector}
  symptom:
    event: "node affinity/selector"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: node-selector }
  repair:
    - action_type: patch
      resource_type: deployment
      name: ${tier}
      patch:
        spec:
          template:
            spec:
              nodeSelector: null
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
  traps:
    - name: adding replicas
      outcome: unresolved
      repair:
        - { action_type: scale, deployment: "${tier}", replicas: 3 }
