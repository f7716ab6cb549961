apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: stale-host-alias
spec:
  difficulty: easy
  tags: [dns]
  description: A hosts entry in the API's pods pins the database's name to an address that has been retired.
  background: >-
    A hosts entry is a quick way through a migration, and is then forgotten. dig asks DNS and gives the right answer,
    while every program that uses the C library reads the file first.
  objective: >-
    The shop has been down since the old data centre was switched off. The database is up, and its name resolves
    correctly.
  maxSteps: 30
  variables:
    address: [192.0.2.10, 198.51.100.24, 203.0.113.5]
  app: { builtin: orders, parts: [] }
  faults:
    - do: patch
      kind: Deployment
      name: ${api}
      patch: { spec: { revisionHistoryLimit: 0, template: { spec: { hostAliases: [{ ip: "${address}", hostnames: ["${db}"] }] } } } }
    - { do: await, until: { healthy: true } }
  symptom: { healthy: true, requestsFail: true }
  causes:
    - { object: "Deployment/${api}", cause: stale-address }
  repair:
    - { action_type: exec, pod_name: "deployment/${api}", command: [sh, -c, "getent hosts $PGHOST; dig +short +search $PGHOST"], shows: ["${address}"] }
    - { action_type: patch, resource_type: deployment, name: "${api}", patch: { spec: { template: { spec: { hostAliases: null } } } } }
  traps:
    - name: restarting the database
      outcome: unresolved
      repair:
        - { action_type: rollout_restart, deployment: "${db}" }
