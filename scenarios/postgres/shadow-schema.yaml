apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: shadow-schema
spec:
  difficulty: hard
  tags: [data-loss]
  description: The app's search path leads to a leftover copy of its table, where new orders now go.
  background: >-
    A table's name means whatever the search path finds first. After a rehearsal in a scratch schema, every write
    succeeds and the app reads it back, while everyone else looks at the real table.
  objective: >-
    Customers get a confirmation, but the warehouse has seen no new order for hours. The API logs no errors.
  maxSteps: 30
  variables:
    schema: [staging, rehearsal, upgrade_test]
  app: { builtin: orders, parts: [] }
  faults:
    - do: exec
      workload: ${db}
      command: [psql, --quiet, --username, orders, --set, ON_ERROR_STOP=1]
      stdin: |
        set lock_timeout = 0;
        create schema ${schema};
        create table ${schema}.orders (like public.orders including all);
        alter role orders set search_path = ${schema}, public;
        select pg_terminate_backend(pid) from pg_stat_activity where usename = 'orders' and pid <> pg_backend_pid();
        set search_path = ${schema}, public;
        select book_order(left(md5('${passwords.salt}' || n), 16), n % 16, 20, '') from generate_series(1, 25) as n;
  symptom: { requestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: database-setting }
  checks:
    - name: orders-found
      sql: { query: "select count(*) from public.orders, generate_series(1, 25) as n where reference = left(md5('${passwords.salt}' || n), 16)" }
      equals: 25
  repair:
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: \drds
      shows: ["search_path=${schema}"]
    - &reset
      action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: |
        alter role orders reset search_path;
        select pg_terminate_backend(pid, 2000) from pg_stat_activity where usename = 'orders';
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: |
        with moved as (delete from ${schema}.orders returning *)
        insert into orders (reference, account, amount, note, placed_at) select reference, account, amount, note, placed_at from moved;
  traps:
    - { name: correcting only the path, outcome: unresolved, repair: [*reset] }
