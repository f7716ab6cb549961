apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: sync-standby-name
spec:
  difficulty: medium
  split: test
  tags: [replication]
  description: Commits wait for a synchronous standby under a name that the standby does not use.
  background: >-
    The primary knows a standby only by the name that it connects with. If that is not the listed one, reads work,
    commits hang, and neither server logs anything.
  objective: >-
    Every order times out, though the pages that only read are fast. An order may be confirmed only once the standby has
    it too.
  maxSteps: 30
  variables:
    standby: [replica_a, standby1, second_site]
  app: { builtin: orders, parts: [standby] }
  faults:
    - do: exec
      workload: ${db}
      command: ${psql}
      stdin: alter system set synchronous_standby_names = '${standby}'; select pg_reload_conf();
  symptom: { requestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: replication }
  checks:
    - name: commits-wait-for-the-standby
      sql:
        query: >-
          select count(*) from pg_stat_replication where sync_state in ('sync', 'quorum')
          and current_setting('synchronous_commit') not in ('off', 'local')
          and not exists (select from pg_db_role_setting where setconfig::text ~ 'synchronous_commit=(off|local)')
      atLeast: 1
  repair:
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: show synchronous_standby_names; select application_name, sync_state from pg_stat_replication;
      shows: [async, "${standby}"]
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: |
        select format('alter system set synchronous_standby_names = %L', application_name) from pg_stat_replication \gexec
        select pg_reload_conf();
  alternatives:
    - name: renaming the standby
      repair:
        - { action_type: exec, pod_name: "${db}-standby-0", command: [psql, -c, "alter system set cluster_name = '${standby}'"] }
        - { action_type: delete_pod, pod_name: "${db}-standby-0" }
  traps:
    - name: waiting for no standby
      outcome: unresolved
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: alter system reset synchronous_standby_names; select pg_reload_conf();
