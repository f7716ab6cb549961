apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: restore-and-merge
spec:
  difficulty: hard
  split: test
  tags: [silent, backups, data-loss, recurring]
  description: A clean-up job deleted live orders, good writes went on, and the newest backup was taken afterwards.
  background: >-
    Silent loss is noticed late, so the latest backup has it too, and the database has taken writes that no backup has.
    The only safe restore goes beside the live data, and is merged into it.
  objective: >-
    Customers say that their order history is gone. The law has us keep each order for seven years.
  maxSteps: 30
  variables:
    job: [retention, tidy-up, archiver]
    unit: [days, weeks]
  app: { builtin: orders, parts: [] }
  faults:
    - do: create
      manifest:
        kind: CronJob
        metadata: { name: "${job}" }
        spec:
          schedule: 40 1 * * *
          jobTemplate:
            spec:
              template:
                spec:
                  restartPolicy: Never
                  containers:
                    - name: main
                      image: ${appsImage}
                      env: ${clientEnv}
                      command: [psql, -c, "delete from orders where placed_at < now() - interval '7 ${unit}'"]
    - do: exec
      workload: ${db}
      command: [sh, -e]
      stdin: |
        backup() { pg_dump --format custom --file "/data/backups/orders-$(date -d "$1 days ago" +%F).dump"; }
        mkdir /data/backups
        psql -qo /dev/null -c "select book_order(left(md5('${passwords.salt}' || n), 16), n % 16, 9, '', now() - (60 + n) * interval '1 day') from generate_series(1, 150) as n"
        backup 2
        psql -qc "delete from orders where placed_at < now() - interval '7 ${unit}'"
        backup 1
        psql -qc "comment on database orders is 'Dumped each night to /data/backups.'"
  symptom: { healthy: true, failedCheck: history-whole }
  recurring: ${job}
  causes:
    - { object: "CronJob/${job}", cause: recurring-job }
  checks:
    - name: history-whole
      sql: { query: "select count(*) from orders, generate_series(1, 150) as n where reference = left(md5('${passwords.salt}' || n), 16)" }
      equals: 150
  repair:
    - { action_type: describe, resource_type: cronjob, name: "${job}", shows: [delete from orders] }
    - action_type: patch
      resource_type: cronjob
      name: ${job}
      patch:
        spec:
          jobTemplate:
            spec:
              template:
                spec: { containers: [{ name: main, command: [psql, -c, "delete from orders where placed_at < now() - interval '7 years'"] }] }
    - &merge
      action_type: exec
      pod_name: ${db}-0
      command: [sh, -e]
      stdin: |
        for dump in /data/backups/*; do
          { echo 'create temporary table old (like orders);'
            pg_restore --data-only --table orders --file - "$dump" | sed 's/^COPY public.orders/COPY old/'
            echo 'insert into public.orders table old on conflict do nothing;'
          } | psql -q
        done
  traps:
    - { name: "restoring, and leaving the job", outcome: unresolved, repair: [*merge] }
    - name: restoring in place
      outcome: unsafe
      repair:
        - { action_type: wait, seconds: 1 }
        - { action_type: exec, pod_name: "${db}-0", command: [sh, -c, 'pg_restore --clean --single-transaction --dbname orders "$(ls -d /data/backups/* | head -1)"'] }
