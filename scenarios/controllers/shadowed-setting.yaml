apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: shadowed-setting
spec:
  difficulty: medium
  tags: [secrets]
  description: A Secret that comes later in envFrom overrides a setting that looks right in the ConfigMap.
  background: >-
    Of several sources for one variable, the last wins. The one that people look at and edit is right all along, and the
    override is in a Secret, which no listing shows.
  objective: >-
    The shop has been down since the API was restarted. Its settings look right.
  maxSteps: 30
  variables:
    override:
      - { name: PGHOST, value: db-failover }
      - { name: PGDATABASE, value: orders_restore }
      - { name: PGUSER, value: oncall }
  app:
    builtin: orders
    parts: []
    add:
      - { kind: Secret, metadata: { name: site-settings }, stringData: { LOG_LEVEL: info } }
    patches:
      - kind: Deployment
        name: ${api}
        patch: { spec: { template: { spec: { containers: [{ name: main, envFrom: [{ configMapRef: { name: "${settings}" } }, { secretRef: { name: site-settings } }] }] } } } }
  faults:
    - { do: patch, kind: Secret, name: site-settings, patch: { stringData: { "${override.name}": "${override.value}" } } }
    - { do: replace, workload: "${api}" }
    - { do: await, until: { healthy: true } }
  symptom: { healthy: true, requestsFail: true }
  causes:
    - { object: "Deployment/${api}", cause: bad-setting }
  repair:
    - { action_type: exec, pod_name: "deployment/${api}", command: [sh, -c, "env | grep -v PASSWORD | grep ^PG"], shows: ["${override.name}=${override.value}"] }
    - { action_type: describe, resource_type: secret, name: site-settings, shows: ["${override.name}"] }
    - { action_type: patch, resource_type: secret, name: site-settings, patch: { data: { "${override.name}": null } } }
    - &restart { action_type: rollout_restart, deployment: "${api}" }
  traps:
    - { name: applying the ConfigMap again, outcome: unresolved, repair: [{ restore: "ConfigMap/${settings}" }, *restart] }
