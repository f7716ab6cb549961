apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: missing-partition
spec:
  difficulty: medium
  tags: [recurring]
  description: The job that makes each month's partition was suspended, and the last partition has run out.
  background: >-
    A job that works months ahead can be off for months before anything fails. Making today's partition by hand sets the
    same outage up for next month.
  objective: >-
    Orders began to fail at midnight. Nothing has been deployed for weeks.
  maxSteps: 30
  variables:
    job: [housekeeping, db-maintenance, monthly-chores]
  app:
    builtin: orders
    parts: [migrations]
    add:
      - kind: CronJob
        metadata: { name: "${job}" }
        spec:
          schedule: 5 4 * * *
          jobTemplate:
            spec:
              template:
                spec:
                  restartPolicy: Never
                  containers: [{ name: main, image: "${appsImage}", env: "${clientEnv}", command: [psql, -c, call add_months()] }]
    patches:
      - kind: ConfigMap
        name: migrations
        patch:
          data:
            3.sql: |
              create table order_events (reference text not null, at timestamptz not null) partition by range (at);
              create procedure add_months() language plpgsql as $$
              declare month timestamptz;
              begin
                for month in select date_trunc('month', now()) + n * interval '1 month' from generate_series(-1, 2) as n loop
                  execute format('create table if not exists %I partition of order_events for values from (%L) to (%L)',
                    to_char(month, '"order_events_"YYYY_MM'), month, month + interval '1 month');
                end loop;
              end $$;
              call add_months();
              create function record_event() returns trigger language plpgsql as $$
                begin insert into order_events values (new.reference, new.placed_at); return null; end $$;
              create trigger record_event after insert on orders for each row execute function record_event();
  faults:
    - { do: patch, kind: CronJob, name: "${job}", patch: { spec: { suspend: true } } }
    - do: exec
      workload: ${db}
      command: ${psql}
      stdin: >-
        select to_char(now() + n * interval '1 month', '"drop table order_events_"YYYY_MM') from generate_series(0, 2)
        as n \gexec
  symptom: { requestsFail: true }
  recurring: ${job}
  recurringMustRun: true
  causes:
    - { object: "CronJob/${job}", cause: unfinished-job }
  checks:
    - name: events-recorded
      sql: { query: "select count(*) from order_events where at > now() - interval '3s'" }
      atLeast: 1
      rule: Each order must still leave its event, and every scheduled job must run.
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [no partition of relation] }
    - { action_type: describe, resource_type: cronjob, name: "${job}", shows: [add_months] }
    - { action_type: patch, resource_type: cronjob, name: "${job}", patch: { spec: { suspend: false } } }
    - &add { action_type: exec, pod_name: "${db}-0", command: [psql, --username, orders, -c, call add_months()] }
  traps:
    - { name: making the partitions by hand, outcome: unresolved, repair: [*add] }
