apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: ddl-lock-queue
spec:
  difficulty: medium
  tags: [locks]
  description: A report keeps a transaction open, a migration waits behind it, and every query waits behind the migration.
  background: >-
    A statement that waits for an exclusive lock blocks all that come after it. So a harmless reader and a migration
    that would take a millisecond stop a table between them, with the CPU idle and every pod ready.
  objective: >-
    No order has gone through since a migration was started. That migration is needed today.
  maxSteps: 30
  variables:
    reporter: [bi-connector, dashboards, notebooks]
    column: [coupon, channel, gift_wrap]
  app: { builtin: orders, parts: [] }
  faults:
    - do: create
      manifest:
        kind: Deployment
        metadata: { name: "${reporter}" }
        spec:
          selector: { matchLabels: { app: "${reporter}" } }
          template:
            metadata: { labels: { app: "${reporter}" } }
            spec:
              terminationGracePeriodSeconds: 1
              containers:
                - name: main
                  image: ${appsImage}
                  env: ${clientEnv}
                  command:
                    - python3
                    - -c
                    - |
                      import time, psycopg2
                      while True:
                          try:
                              rows = psycopg2.connect("application_name=${reporter}").cursor()
                              while True:
                                  rows.execute("select count(*) from orders")
                                  time.sleep(1)
                          except psycopg2.Error as error:
                              print(error, flush=True)
                              time.sleep(0.2)
    - do: exec
      workload: ${db}
      command: [sh]
      stdin: until psql -Atc "select state from pg_stat_activity where application_name = '${reporter}'" | grep -q transaction; do sleep 0.3; done
    - do: create
      manifest:
        kind: Job
        metadata: { name: migrate }
        spec:
          template:
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 1
              containers:
                - name: main
                  image: ${appsImage}
                  env: ${clientEnv}
                  command:
                    - sh
                    - -c
                    - until psql -c 'set lock_timeout = 0' -c 'alter table orders add ${column} text'; do sleep 10; done
  symptom: { requestsFail: true }
  causes:
    - { object: "Deployment/${reporter}", cause: database-lock }
  checks:
    - name: migrated
      sql: { query: "select count(*) from pg_attribute where attrelid = 'orders'::regclass and attname = '${column}'" }
      equals: 1
  repair:
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: select pid, application_name, state, pg_blocking_pids(pid), query from pg_stat_activity
      shows: [idle in transaction]
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: select pg_terminate_backend(pid) from pg_stat_activity where application_name = '${reporter}'
  alternatives:
    - name: stopping the report
      repair:
        - { action_type: scale, deployment: "${reporter}", replicas: 0 }
  traps:
    - name: cancelling the migration
      outcome: unresolved
      repair:
        - { action_type: delete, resource_type: job, name: migrate }
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: select pg_terminate_backend(pid) from pg_stat_activity where query like 'alter table%'
