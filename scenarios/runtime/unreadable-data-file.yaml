apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: unreadable-data-file
spec:
  difficulty: easy
  tags: [files]
  description: A one-off job has left one of the database's files with the wrong mode.
  background: >-
    A backup or a copy that runs with another umask changes a file that the database owns. Sessions that have it open go
    on working, and only the queries that need that file fail.
  objective: >-
    Orders fail since last night's work on the database's volume.
  maxSteps: 30
  variables:
    mode: ["000", "200", "400"]
  app: { builtin: orders, parts: [] }
  faults:
    - do: exec
      workload: ${db}
      command: [sh, -e]
      stdin: |
        psql -qc 'vacuum freeze credit_policy' -c checkpoint
        chmod ${mode} "$PGDATA/$(psql -Atc "select pg_relation_filepath('credit_policy')")"
        psql -qc "select pg_terminate_backend(pid) from pg_stat_activity where usename = 'orders'"
  symptom: { requestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: damaged-file }
  checks:
    - { name: policy-readable, sql: { query: select count(*) from credit_policy }, equals: 1 }
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [Permission denied] }
    - { action_type: exec, pod_name: "${db}-0", command: [sh, -c, 'find "$PGDATA" -type f ! -perm -600 -print -exec chmod 600 {} +'] }
  traps:
    - name: checking credit no more
      outcome: unresolved
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: create or replace function has_credit(wanted integer) returns boolean return true
