apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: empty-data-dir
spec:
  difficulty: hard
  tags: [silent, data-loss, releases]
  description: The data directory's path was changed, so a new database was made, and it has taken orders since.
  background: >-
    A database image makes an empty database wherever it finds none. Everything is green, the history is still on the
    volume, and rolling back strands all that has been written since.
  objective: >-
    Customers say that all their earlier orders have gone. New ones work.
  maxSteps: 30
  variables:
    folder: [pgdata, pg17, main]
  app: { builtin: orders, parts: [] }
  faults:
    - do: exec
      workload: ${db}
      command: ${psql}
      stdin: >-
        select book_order(left(md5('${passwords.salt}' || n), 16), n % 16, 20, '', now() - n * interval '1 day') from
        generate_series(1, 60) as n
    - do: patch
      kind: StatefulSet
      name: ${db}
      patch:
        metadata: { annotations: { kubernetes.io/change-cause: Follow the platform's layout }}
        spec: { template: { spec: { containers: [{ name: main, env: [{ name: PGDATA, value: "/data/${folder}" }] }] } } }
    - { do: await, until: { healthy: true, failedCheck: history-whole } }
    - { do: exec, workload: "${db}", command: [sh, -c, "until psql -Atc 'select count(*) > 2 from orders' | grep -q t; do sleep 0.3; done"] }
  symptom: { healthy: true, failedCheck: history-whole }
  causes:
    - { object: "StatefulSet/${db}", cause: bad-setting }
  checks:
    - name: history-whole
      sql: { query: "select count(*) from orders, generate_series(1, 60) as n where reference = left(md5('${passwords.salt}' || n), 16)" }
      equals: 60
  repair:
    - { action_type: exec, pod_name: "${db}-0", command: [sh, -c, "ls -d /data/*/PG_VERSION"], shows: [/data/postgres/PG_VERSION] }
    - action_type: exec
      pod_name: ${db}-0
      command: [sh, -e]
      timeout_seconds: 20
      stdin: |
        pg_ctl start -D /data/postgres -l /tmp/old.log -o '-p 5433 -k /tmp -h "" -c shared_buffers=1MB -c dynamic_shared_memory_type=mmap'
        psql -p 5433 -c '\copy orders to stdout' |
          psql -c 'create temporary table old (like orders)' -c '\copy old from pstdin' \
            -c 'select count(book_order(reference, account, amount, note, placed_at)) from old'
        pg_ctl stop -D /data/postgres
  traps:
    - name: rolling back
      outcome: unsafe
      repair:
        - { action_type: wait, seconds: 1 }
        - { action_type: rollout_undo, deployment: "${db}" }
