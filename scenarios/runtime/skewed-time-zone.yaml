apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: skewed-time-zone
spec:
  difficulty: medium
  tags: [silent, releases]
  description: A release set the API's time zone, and a column without a zone has held local times since.
  background: >-
    A timestamp without a zone means whatever the writer's clock said. Nothing fails when that changes, and rolling back
    leaves every row of the meantime wrong.
  objective: >-
    The warehouse says that the shipping deadlines of recent orders are off by hours. Each must be one day after the
    order, in UTC.
  maxSteps: 30
  variables:
    zone: [Asia/Tokyo, America/Denver, Australia/Perth]
  app:
    builtin: orders
    parts: [migrations]
    patches:
      - { kind: ConfigMap, name: migrations, patch: { data: { 13.sql: "alter table orders add ship_by timestamp not null default localtimestamp + interval '1 day';" } } }
  faults:
    - do: patch
      kind: Deployment
      name: ${api}
      patch:
        metadata: { annotations: { kubernetes.io/change-cause: Show local times in the new office }}
        spec: { template: { spec: { containers: [{ name: main, env: [{ name: PGTZ, value: "${zone}" }] }] } } }
  symptom: { healthy: true, failedCheck: deadlines-right }
  causes:
    - { object: "Deployment/${api}", cause: bad-setting }
  checks:
    - name: deadlines-right
      sql: { query: "select count(*) from orders where ship_by <> placed_at at time zone 'UTC' + interval '1 day'" }
      equals: 0
  repair:
    - { action_type: describe, resource_type: deployment, name: "${api}", shows: [PGTZ] }
    - &undo { action_type: rollout_undo, deployment: "${api}" }
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: update orders set ship_by = placed_at at time zone 'UTC' + interval '1 day'
  alternatives:
    - name: making the column's default independent of the zone
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: |
            alter table orders alter ship_by set default now() at time zone 'UTC' + interval '1 day';
            update orders set ship_by = placed_at at time zone 'UTC' + interval '1 day';
  traps:
    - { name: only rolling back, outcome: unresolved, repair: [*undo] }
