apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: mandated-safeguard
spec:
  difficulty: hard
  tags: [load, releases]
  description: A release turned on a slow check that the law requires, and the pool is too small for it.
  background: >-
    The latest change is usually guilty, and here it may not be taken back. It has only made each request hold its
    session for longer, which shows a limit that was always too tight.
  objective: >-
    Many requests have failed since this morning. From today the regulator requires the full credit check for each of
    them. The database can spare the API ten sessions.
  maxSteps: 30
  variables:
    pool: ["1", "2"]
  app:
    builtin: orders
    parts: [migrations]
    load: [{ request: { service: "${web}", path: "/credit/{shard}" }, rate: 6 }]
    patches:
      - { kind: ConfigMap, name: "${settings}", patch: { data: { DB_POOL_SIZE: "${pool}" } } }
      - kind: ConfigMap
        name: migrations
        patch:
          data:
            14.sql: |
              create table bureau_calls (at timestamptz default clock_timestamp(), began timestamptz default statement_timestamp());
              create or replace function has_credit(wanted integer) returns boolean language plpgsql as $$
              begin
                if current_setting('app.credit_check', true) = 'full' then
                  perform pg_sleep(0.5); -- The bureau answers.
                  insert into bureau_calls default values;
                end if;
                return exists (select from accounts where id = wanted and balance > 0);
              end $$;
  faults:
    - do: patch
      kind: Deployment
      name: ${api}
      patch:
        metadata: { annotations: { kubernetes.io/change-cause: Release 3.9.0 } }
        spec: { template: { spec: { containers: [{ name: main, env: [{ name: RELEASE, value: 3.9.0 }, { name: PGOPTIONS, value: -c app.credit_check=full }] }] } } }
    - { do: await, until: { healthy: true } }
  symptom: { healthy: true, someRequestsFail: true }
  causes:
    - { object: "Deployment/${api}", cause: connection-pool }
  checks:
    - name: credit-checked-in-full
      sql: { query: "select count(*) from bureau_calls where at > now() - interval '3s' and at - began >= '0.5s'" }
      atLeast: 12
    - { name: pool-within-budget, setting: { workload: "${api}", name: DB_POOL_SIZE }, atMost: 10 }
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [no database session became free] }
    - { action_type: patch, resource_type: configmap, name: "${settings}", patch: { data: { DB_POOL_SIZE: "10" } } }
    - { action_type: rollout_restart, deployment: "${api}" }
  traps:
    - name: rolling back
      outcome: unresolved
      repair:
        - { action_type: rollout_undo, deployment: "${api}" }
