apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: regenerated-bad-config
spec:
  difficulty: hard
  tags: [recurring]
  description: A job builds the blocklist from risk scores, some of which a new model gives on another scale.
  background: >-
    Generated settings are only as good as their input. The generator has not changed, a list that is corrected by hand
    is overwritten at its next run, and stopping it leaves fraud unblocked.
  objective: >-
    About half of our customers are told that they have no credit, though they have. Fraudulent accounts must stay
    blocked, and every scheduled job must go on working.
  maxSteps: 30
  variables:
    job: [risk-sync, fraud-rules, policy-build]
    half: [0, 1]
  app:
    builtin: orders
    parts: [migrations]
    add:
      - kind: CronJob
        metadata: { name: "${job}" }
        spec:
          schedule: 20 6 * * *
          jobTemplate:
            spec:
              template:
                spec:
                  restartPolicy: Never
                  containers: [{ name: main, image: "${appsImage}", env: "${clientEnv}", command: [psql, -c, call build_blocklist()] }]
    patches:
      - kind: ConfigMap
        name: migrations
        patch:
          data:
            16.sql: |
              create table risk_models as select 1 as model, 1.0 as highest_score;
              create table risk_scores as select n as account, 1 as model, case when n < 16 then 0.05 + n / 100.0 else 0.97 end as score from generate_series(0, 19) as n;
              create view risky_accounts as select account from risk_scores where score > 0.9;
              create table blocklist (account integer, built timestamptz default now());
              create procedure build_blocklist() language sql as 'delete from blocklist; insert into blocklist table risky_accounts';
              create or replace function has_credit(wanted integer) returns boolean language sql as $$
                select exists (select from accounts where id = wanted and balance > 0) and wanted not in (select account from blocklist)
              $$;
  faults:
    - do: exec
      workload: ${db}
      command: ${psql}
      stdin: |
        insert into risk_models values (2, 100);
        update risk_scores set model = 2, score = score * 100 where account % 2 = ${half};
        call build_blocklist();
  symptom: { someRequestsFail: true }
  recurring: ${job}
  recurringMustRun: true
  causes:
    - { object: "CronJob/${job}", cause: recurring-job }
  checks:
    - { name: list-rebuilt, afterRecurring: true, sql: { query: "select count(*) from blocklist where built > pg_postmaster_start_time()" }, atLeast: 1 }
    - { name: fraud-blocked, sql: { query: select count(distinct account) from blocklist where account >= 16 }, equals: 4 }
    - { name: customers-unblocked, sql: { query: select count(*) from blocklist where account < 16 }, equals: 0 }
  repair:
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: select * from blocklist join risk_scores using (account) join risk_models using (model)
      shows: ["97.00"]
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: |
        create or replace view risky_accounts as select account from risk_scores join risk_models using (model) where score / highest_score > 0.9;
        call build_blocklist();
  traps:
    - name: correcting the list by hand
      outcome: unresolved
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: delete from blocklist where account < 16
