apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: default-limit-too-small
spec:
  difficulty: easy
  tags: [admission]
  description: A new LimitRange gives a tiny memory limit to the one container that sets none.
  background: >-
    Admission fills defaults into each pod as it is made. They are in no revision of the Deployment, and running pods do
    not get them, so the failure comes with the next restart.
  objective: >-
    The API has not come back since its pod was moved. Its Deployment has not changed for weeks.
  maxSteps: 30
  coreActions: true
  variables:
    limit: [10Mi, 12Mi]
  app:
    builtin: orders
    parts: []
    patches:
      - { kind: Deployment, name: "${api}", patch: { spec: { template: { spec: { containers: [{ name: main, resources: null }] } } } } }
  faults:
    - do: create
      manifest: { kind: LimitRange, metadata: { name: defaults }, spec: { limits: [{ type: Container, default: { memory: "${limit}" } }] } }
    - { do: await, until: { healthy: true } }
    - { do: replace, workload: "${api}" }
  symptom: { pod: { workload: "${api}", status: OOMKilled }, requestsFail: true }
  causes:
    - { object: LimitRange/defaults, cause: limit-range }
  repair:
    - { action_type: describe, resource_type: limitrange, name: defaults, shows: ["${limit}"] }
    - action_type: patch
      resource_type: deployment
      name: ${api}
      patch: { spec: { template: { spec: { containers: [{ name: main, resources: { limits: { memory: 192Mi } } }] } } } }
  alternatives:
    - name: raising the default
      repair:
        - { action_type: patch, resource_type: limitrange, name: defaults, patch: { spec: { limits: [{ type: Container, default: { memory: 192Mi } }] } } }
        - &restart { action_type: rollout_restart, deployment: "${api}" }
  traps:
    - name: deleting the LimitRange
      outcome: unresolved
      repair:
        - { action_type: delete, resource_type: limitrange, name: defaults }
        - *restart
