apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: draining-rollout
spec:
  difficulty: medium
  split: train
  coreActions: true
  description: A rollout took every old pod away first, and the new ones wait for a readiness gate that nothing opens.
  variables:
    tier: ["${api}", "${frontend}"]
    gate: [example.com/load-balancer-ready, example.com/mesh-joined]
  app: { builtin: sample }
  startBroken: true
  faults:
    - do: patch
      kind: Deployment
      name: ${tier}
      patch:
        spec:
          strategy: { type: Recreate, rollingUpdate: null }
          template:
            spec:
              readinessGates: [{ conditionType: "${gate}" }]
  symptom:
    pod: { workload: "${tier}", status: Running }
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: stuck-rollout }
  repair:
    - action_type: patch
      resource_type: deployment
      name: ${tier}
      patch:
        spec:
          template:
            spec:
              readinessGates: null
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
  traps:
    - name: changing only the strategy
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: deployment
          name: ${tier}
          patch: { spec: { strategy: { type: RollingUpdate } } }
