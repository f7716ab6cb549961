apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: key-space-exhausted
spec:
  difficulty: hard
  split: test
  tags: [silent]
  description: The orders' 32-bit id has reached its end, and a second table has the same limit.
  background: >-
    Widening the id ends the errors that everyone sees. A column elsewhere that holds the same ids, with no foreign key
    to give it away, then overflows in a background job.
  objective: >-
    No new order has been accepted since this morning. Nothing has been deployed.
  maxSteps: 30
  variables:
    left: [0, 1, 2]
  app: { builtin: orders, parts: [redis, payments, worker] }
  faults:
    - do: exec
      workload: ${db}
      command: ${psql}
      stdin: |
        alter table payments alter order_id type integer;
        alter table orders alter id type integer;
        select setval('orders_id_seq', 2147483647 - ${left});
  symptom: { requestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: database-sequence }
  checks:
    - ${ordersPaid}
    - name: ids-rise
      sql: { query: "select (id > 2147483647)::int from orders order by placed_at desc limit 1" }
      equals: 1
      rule: A new order's id must be higher than any that has been given out.
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [reached maximum value] }
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: >-
        select table_name, column_name from information_schema.columns where table_schema = 'public' and data_type =
        'integer'
      shows: [order_id]
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: alter table payments alter order_id type bigint; alter table orders alter id type bigint;
  traps:
    - name: widening only the id
      outcome: unresolved
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: alter table orders alter id type bigint
