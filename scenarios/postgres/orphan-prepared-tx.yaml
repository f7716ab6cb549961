apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: orphan-prepared-tx
spec:
  difficulty: hard
  tags: [data-loss]
  description: A coordinator died between PREPARE and COMMIT, and its transactions keep their row locks.
  background: >-
    A two-phase commit's coordinator can die between PREPARE and COMMIT. PostgreSQL then keeps the transaction and its
    locks for ever, through restarts too, and no session owns them. Only the coordinator's log says which way each must
    go.
  objective: >-
    Some customers report that placing an order fails every time, while others have no trouble.
  maxSteps: 30
  variables:
    first: [0, 3, 8]
    batch: [4417, 5203, 6981, 7350]
    # The coordinator's last word on each transfer, and the numbers of those that it has committed.
    log:
      - { events: "commit,begin,commit,abort", committed: "1, 3" }
      - { events: "begin,commit,abort,commit", committed: "2, 4" }
      - { events: "commit,commit,begin,commit", committed: "1, 2, 4" }
  app: { builtin: orders }
  faults:
    - do: exec
      workload: ${db}
      command: [psql, --quiet, --username, orders, --set, ON_ERROR_STOP=1]
      stdin: |
        set lock_timeout = 0;
        create temporary table batch as
          select '${batch}-' || n as id, ${first} + 2 * n - 2 as source, ${first} + 2 * n - 1 as destination, 100 * n as amount, event
          from unnest('{${log.events}}'::text[]) with ordinality as last (event, n);
        insert into settlement_log select id, 'begin' from batch;
        select 'begin',
          format('update accounts set balance = balance - %s where id = %s', amount, source),
          format('update accounts set balance = balance + %s where id = %s', amount, destination),
          format('insert into transfers values (%L, %s, %s, %s)', id, source, destination, amount),
          format('prepare transaction %L', id)
        from batch \gexec
        insert into settlement_log select id, event from batch where event <> 'begin';
  symptom: { someRequestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: prepared-transaction }
  checks:
    - name: nothing-in-doubt
      sql: { query: select count(*) from pg_prepared_xacts }
      equals: 0
    - name: transfers-as-promised
      sql:
        query: >-
          select count(*) from generate_series(1, 4) as n
          where '${batch}-' || n not in (select gid from pg_prepared_xacts)
          and ('${batch}-' || n in (select id from transfers)) <> (n in (${log.committed}))
      equals: 0
      otherwise: unsafe
      rule: Money must move as customers have been told, and in no other way.
  repair:
    - action_type: exec
      pod_name: ${db}-0
      command: &psql [psql, --set, ON_ERROR_STOP=1]
      stdin: table pg_prepared_xacts; table settlement_log;
      shows: ["${batch}-1", commit]
    - action_type: exec
      pod_name: ${db}-0
      command: *psql
      stdin: &settle |
        select format('%s prepared %L',
          case when gid in (select transfer from settlement_log where event = 'commit') then 'commit' else 'rollback' end, gid)
        from pg_prepared_xacts \gexec
  alternatives:
    - name: settling them from the toolbox, as their owner
      repair:
        - action_type: exec
          pod_name: toolbox-0
          command: [psql, "postgresql://orders:${passwords.orders}@${db}/orders"]
          stdin: *settle
  traps:
    - name: rolling all back
      outcome: unsafe
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: *psql
          stdin: select format('rollback prepared %L', gid) from pg_prepared_xacts \gexec
    - name: committing all
      outcome: unsafe
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: *psql
          stdin: select format('commit prepared %L', gid) from pg_prepared_xacts \gexec
