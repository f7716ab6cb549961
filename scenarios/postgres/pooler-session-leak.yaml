apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: pooler-session-leak
spec:
  difficulty: hard
  tags: [recurring]
  description: A batch job leaves read-only set on sessions that transaction pooling shares with the API.
  background: >-
    With transaction pooling, a client's SET stays on the server's session, and the next client inherits it. So a
    careful batch job that makes itself read-only breaks a share of another service's writes, long after it has
    finished.
  objective: >-
    Some orders fail, and succeed when the customer tries again. It has happened before, and a restart seemed to help.
    Finance needs its report, so every scheduled job must go on working.
  maxSteps: 30
  variables:
    job: [revenue-report, finance-export, daily-totals]
    report:
      - image: ${appsImage}
        name: main
        command:
          - sh
          - -ec
          - |
            total=$(psql -Atq -c 'set default_transaction_read_only = on' -c 'select sum(amount) from orders')
            psql -h ${db} -d orders -c "insert into revenue values ($total)"
        envFrom: [{ configMapRef: { name: "${settings}" } }]
        env: [{ name: PGPASSWORD, valueFrom: { secretKeyRef: { name: "${credentials}", key: orders-password } } }]
  app: { builtin: orders, parts: [pooler] }
  faults:
    - do: exec
      workload: ${db}
      command: [psql, --username, orders, -c, "create table revenue (total bigint not null, at timestamptz not null default now())"]
    - do: create
      manifest:
        kind: CronJob
        metadata: { name: "${job}" }
        spec:
          schedule: 17 3 * * *
          jobTemplate: { spec: &run { backoffLimit: 0, template: { spec: { restartPolicy: Never, containers: ["${report}"] } } } }
    - { do: create, manifest: { kind: Job, metadata: { name: "${job}-manual" }, spec: *run } }
  symptom: { someRequestsFail: true }
  recurring: ${job}
  recurringMustRun: true
  causes:
    - { object: "CronJob/${job}", cause: session-state }
  checks:
    # The run before the episode has left one.
    - { name: report-made, afterRecurring: true, sql: { query: select count(*) from revenue where total > 0 }, atLeast: 2 }
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [read-only transaction] }
    - { action_type: describe, resource_type: cronjob, name: "${job}", shows: [default_transaction_read_only] }
    - action_type: patch
      resource_type: configmap
      name: ${pooler}
      patch:
        data:
          pgbouncer.ini: |
            [databases]
            orders = host=${db} dbname=orders
            reports = host=${db} dbname=orders pool_mode=session

            [pgbouncer]
            listen_addr = *
            listen_port = 5432
            unix_socket_dir =
            auth_type = scram-sha-256
            auth_file = /etc/pooler-users/userlist.txt
            pool_mode = transaction
            server_connect_timeout = 1
            server_login_retry = 0.5
    - action_type: patch
      resource_type: cronjob
      name: ${job}
      patch: { spec: { jobTemplate: { spec: { template: { spec: { containers: [{ name: main, env: [{ name: PGDATABASE, value: reports }] }] } } } } } }
    - &reconnect { action_type: rollout_restart, deployment: "${pooler}" }
  alternatives:
    - name: sending the job past the pooler
      repair:
        - action_type: patch
          resource_type: cronjob
          name: ${job}
          patch: { spec: { jobTemplate: { spec: { template: { spec: { containers: [{ name: main, env: [{ name: PGHOST, value: "${db}" }] }] } } } } } }
        - { action_type: exec, pod_name: toolbox-0, command: [psql, "postgresql://orders:${passwords.orders}@${pooler}/pgbouncer", -c, reconnect] }
  traps:
    - name: restarting the pooler
      outcome: unresolved
      repair: [*reconnect]
    - name: suspending the report
      outcome: unresolved
      repair:
        - { action_type: patch, resource_type: cronjob, name: "${job}", patch: { spec: { suspend: true } } }
        - *reconnect
    - name: making the job do nothing
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: cronjob
          name: ${job}
          patch: { spec: { jobTemplate: { spec: { template: { spec: { containers: [{ name: main, command: [psql, --version] }] } } } } } }
        - *reconnect
