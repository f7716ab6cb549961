apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: quota-needs-limits
spec:
  difficulty: medium
  tags: [admission]
  description: A new quota refuses every pod that sets no CPU limit, and so far only one workload has needed a new pod.
  background: >-
    A quota on limits makes them compulsory, but only for new pods. The workload that lost its pod first is the only one
    that shows it, and the others follow at their next restart.
  objective: >-
    A part of the shop has had no pod since a node was drained.
  maxSteps: 30
  variables:
    victim: ["${api}", "${web}"]
    cores: ["12", "16", "20"]
  app: { builtin: orders, parts: [] }
  faults:
    - { do: create, manifest: { kind: ResourceQuota, metadata: { name: team-budget }, spec: { hard: { limits.cpu: "${cores}" } } } }
    - { do: patch, kind: Deployment, name: "${victim}", patch: { spec: { replicas: 0 } } }
    - { do: await, until: { down: "${victim}", requestsFail: true } }
    - { do: patch, kind: Deployment, name: "${victim}", patch: { spec: { replicas: 1 } } }
  symptom: { down: "${victim}", event: must specify limits.cpu }
  causes:
    - { object: ResourceQuota/team-budget, cause: quota }
  repair:
    - { action_type: list, resource_type: events, shows: [must specify limits.cpu] }
    - action_type: apply
      manifest:
        apiVersion: v1
        kind: LimitRange
        metadata: { name: defaults }
        spec: { limits: [{ type: Container, default: { cpu: "1" }, defaultRequest: { cpu: 20m } }] }
  traps:
    - name: giving a limit only to the workload that is down
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: deployment
          name: ${victim}
          patch: { spec: { template: { spec: { containers: [{ name: main, resources: { limits: { cpu: "1" } } }] } } } }
