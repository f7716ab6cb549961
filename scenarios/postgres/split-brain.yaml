apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: split-brain
spec:
  difficulty: hard
  tags: [silent, replication, order-matters]
  description: The standby was promoted while the primary lived, and both have taken orders.
  background: >-
    A failover that does not fence the old primary leaves two histories. Rebuilding either server from the other is one
    command, and drops whatever only that server had.
  objective: >-
    Customers who ordered during last night's failover drill have a confirmation, but the shop cannot find their orders.
    The shop also needs a working standby.
  maxSteps: 30
  variables:
    strays: [6, 11, 17]
  app: { builtin: orders, parts: [standby] }
  faults:
    - do: exec
      workload: ${db}-standby
      command: ${psql}
      stdin: |
        select pg_promote();
        select book_order(left(md5('${passwords.salt}' || n), 16), n % 16, 20, '') from generate_series(1, ${strays}) as n;
  symptom: { healthy: true, failedCheck: orders-found }
  causes:
    - { object: "StatefulSet/${db}-standby", cause: replication }
  checks:
    - name: orders-found
      sql: { query: "select count(*) - ${strays} from orders, generate_series(1, ${strays}) as n where reference = left(md5('${passwords.salt}' || n), 16)" }
      equals: 0
    - name: standby-follows
      sql: { service: "${db}-standby", query: select count(*) from pg_stat_wal_receiver where status = 'streaming' }
      equals: 1
  repair:
    - action_type: exec
      pod_name: ${db}-standby-0
      command: [psql, -Atc, "select 'in recovery: ' || pg_is_in_recovery()"]
      shows: ["in recovery: false"]
    - action_type: exec
      pod_name: ${db}-0
      command: [sh, -e]
      stdin: |
        PGPASSWORD=$APP_PASSWORD psql -h ${db}-standby -U orders -c '\copy orders to stdout' |
          psql -c 'create temporary table other (like orders)' -c '\copy other from pstdin' \
            -c 'select book_order(reference, account, amount, note, placed_at) from other where reference not in (select reference from orders)'
    - &discard { action_type: exec, pod_name: "${db}-standby-0", command: [mv, /data/postgres, /data/diverged] }
    - &rebuild { action_type: delete_pod, pod_name: "${db}-standby-0" }
  traps:
    - { name: rebuilding the standby first, outcome: unresolved, repair: [*discard, *rebuild] }
