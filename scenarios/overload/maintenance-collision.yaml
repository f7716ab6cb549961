apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: maintenance-collision
spec:
  difficulty: hard
  tags: [locks]
  description: A task whose schedule is kept in the database locks the accounts for a whole batch, and the batch has been made huge.
  background: >-
    Work that holds a lock is harmless in small batches. Its settings live in a table, where no rollout shows a change,
    and the one switch that surely helps turns off something that the business needs.
  objective: >-
    The shop stalls again and again, with a good second now and then. The accounts must still be reconciled at least
    every ten seconds, by the vendor's procedure as it is.
  maxSteps: 30
  variables:
    batch: [3000, 3500, 4000]
  app:
    builtin: orders
    parts: [migrations]
    add:
      - kind: Deployment
        metadata: { name: scheduler }
        spec:
          selector: { matchLabels: { app: scheduler } }
          template:
            metadata: { labels: { app: scheduler } }
            spec:
              terminationGracePeriodSeconds: 1
              containers:
                - name: main
                  image: ${appsImage}
                  env: ${clientEnv}
                  command: [sh, -c, 'while :; do printf %s "call run_due_tasks() \watch 1" | psql -q connect_timeout=2 >/dev/null; sleep 1; done']
    patches:
      - kind: ConfigMap
        name: migrations
        patch:
          data:
            7.sql: |
              create table tasks (name text primary key, enabled boolean, pause interval, batch integer check (batch > 0), last_run timestamptz);
              insert into tasks values ('reconcile', true, '500ms', 20, now());
              create procedure run_due_tasks() language plpgsql set lock_timeout = '5s' as $$
              declare task tasks;
              begin
                for task in select * from tasks where enabled and last_run + pause <= now() loop
                  lock accounts in exclusive mode;
                  perform pg_sleep(task.batch * 0.002); -- The bank confirms each entry.
                  update tasks set last_run = clock_timestamp() where name = task.name;
                end loop;
              end $$;
  faults:
    - do: exec
      workload: ${db}
      command: ${psql}
      stdin: update tasks set batch = ${batch}
  symptom: { requestsFail: true }
  causes:
    - { object: Deployment/scheduler, cause: database-lock }
  checks:
    - name: accounts-reconciled
      sql:
        query: >-
          select count(*) from tasks, pg_proc where enabled and pause < '10s' and last_run between now() - interval '10s' and now()
          and proname = 'run_due_tasks' and prosrc like '%in exclusive mode;%pg_sleep(task.batch * 0.002)%'
      equals: 1
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [lock timeout] }
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: "select 'batch: ' || batch, * from tasks"
      shows: ["batch: ${batch}"]
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: update tasks set batch = 20; select pg_cancel_backend(pid) from pg_stat_activity where query like 'call %';
  traps:
    - name: turning the task off
      outcome: unresolved
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: >-
            update tasks set enabled = false; select pg_cancel_backend(pid) from pg_stat_activity where query like 'call
            %';
