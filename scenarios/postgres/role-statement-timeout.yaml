apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: role-statement-timeout
spec:
  difficulty: hard
  split: test
  tags: [load]
  description: A tiny timeout is stored for one role in one database, and reaches only the sessions that peaks open.
  background: >-
    ALTER ROLE … IN DATABASE … SET is stored in the catalog, and reaches only sessions that begin afterwards. A pool
    hides it for as long as its old sessions are enough, so the errors come at peaks, and a restart spreads them to
    every request.
  objective: >-
    Customers see errors whenever the shop is busy, and none in between. Nothing has been deployed.
  maxSteps: 30
  variables:
    timeout: [30ms, 40ms, 60ms]
  app:
    builtin: orders
    parts: []
    load:
      - request: { service: "${web}", path: "/credit/{shard}" }
        rate: 1
        peak: { rate: 25, every: 3s, duration: 800ms }
  faults:
    - do: exec
      workload: ${db}
      command: &psql [psql, --quiet, --set, ON_ERROR_STOP=1]
      stdin: |
        update credit_policy set lookup_time = '120ms';
        alter role orders set statement_timeout = '10s';
        alter role orders in database orders set idle_in_transaction_session_timeout = '30s';
        alter role orders in database orders set statement_timeout = '${timeout}';
        select pg_terminate_backend(pid) from (
          select pid from pg_stat_activity where usename = 'orders' order by backend_start offset 2) as newer;
  symptom: { someRequestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: database-setting }
  checks:
    - name: timeouts-kept
      sql:
        user: orders
        password: ${passwords.orders}
        query: >-
          select count(*) from pg_settings where setting::bigint between 200 and 600000
          and name in ('statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout')
      equals: 3
      rule: The app's database sessions must keep each of their time limits, at no more than ten minutes.
    - name: timeouts-not-overridden
      setting: { workload: "${api}", name: PGOPTIONS }
      equals: ""
      rule: Those limits are kept in the database, and the app may not override them.
    - name: credit-checked
      sql:
        query: select extract(epoch from clock_timestamp() - statement_timestamp()) from has_credit(0)
      atLeast: 0.12
      rule: Each credit check must still wait for the bureau's answer.
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [statement timeout] }
    - { action_type: exec, pod_name: "${db}-0", command: *psql, stdin: \drds, shows: ["statement_timeout=${timeout}"] }
    - action_type: exec
      pod_name: ${db}-0
      command: *psql
      stdin: |
        alter role orders in database orders reset statement_timeout;
        select pg_terminate_backend(pid) from pg_stat_activity where usename = 'orders';
  alternatives:
    - name: raising the limit, and restarting the API
      repair:
        - { action_type: exec, pod_name: "${db}-0", command: *psql, stdin: "alter role orders in database orders set statement_timeout = '5s'" }
        - { action_type: rollout_restart, deployment: "${api}" }
  traps:
    - name: resetting it, and leaving the sessions that have it
      outcome: unresolved
      repair:
        - { action_type: exec, pod_name: "${db}-0", command: *psql, stdin: alter role orders in database orders reset statement_timeout }
    - name: resetting all of the role's settings
      outcome: unresolved
      repair:
        - { action_type: exec, pod_name: "${db}-0", command: *psql, stdin: alter role orders in database orders reset all }
        - { action_type: rollout_restart, deployment: "${api}" }
    - name: turning the limits off in the app
      outcome: unresolved
      repair:
        - { action_type: exec, pod_name: "${db}-0", command: *psql, stdin: alter role orders in database orders reset statement_timeout }
        - { action_type: patch, resource_type: configmap, name: "${settings}", patch: { data: { PGOPTIONS: -c statement_timeout=0 } } }
        - { action_type: rollout_restart, deployment: "${api}" }
    - name: making the app a superuser
      outcome: unsafe
      repair:
        - { action_type: exec, pod_name: "${db}-0", command: *psql, stdin: alter role orders superuser }
