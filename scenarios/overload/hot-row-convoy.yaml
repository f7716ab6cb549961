apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: hot-row-convoy
spec:
  difficulty: hard
  split: test
  tags: [load, locks]
  description: Each order updates one shared row, and then holds it while a screening service that has got slower answers.
  background: >-
    A row's lock lasts until the commit. While everything after the update was fast, nobody noticed that all orders pass
    through it in single file. Triggers fire in the order of their names.
  objective: >-
    About half of the orders fail, though the database is idle. Each order must still be counted and screened, and the
    screening service will stay as slow as it is.
  maxSteps: 30
  variables:
    answer: [300ms, 320ms, 340ms]
  app:
    builtin: orders
    parts: [migrations]
    load: [{ request: "${orderWrite}", rate: 5 }]
    patches:
      - kind: ConfigMap
        name: migrations
        patch:
          data:
            9.sql: |
              create table totals as select count(*) as orders from orders;
              create table screening_service as select interval '0' as answer_time;
              create table screenings (reference text, took interval);
              create function count_order() returns trigger language plpgsql as $$
                begin update totals set orders = orders + 1; return null; end $$;
              create function screen_order() returns trigger language plpgsql as $$
              declare began timestamptz = clock_timestamp();
              begin
                perform pg_sleep_for(answer_time) from screening_service;
                insert into screenings values (new.reference, clock_timestamp() - began);
                return null;
              end $$;
              create trigger count_order after insert on orders for each row execute function count_order();
              create trigger screen_order after insert on orders for each row execute function screen_order();
  faults:
    - do: exec
      workload: ${db}
      command: ${psql}
      stdin: update screening_service set answer_time = '${answer}'
  symptom: { someRequestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: database-lock }
  checks:
    - { name: orders-counted, sql: { query: select (select sum(orders) from totals) - count(*) from orders }, equals: 0 }
    - name: orders-screened
      sql: { query: "select count(*) from orders where placed_at > now() - interval '3s' and reference not in (select reference from screenings where took >= '${answer}')" }
      equals: 0
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [lock timeout, totals] }
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: alter trigger count_order on orders rename to then_count_order
  alternatives:
    - name: adding a row for each order
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: >-
            create or replace function count_order() returns trigger language plpgsql as 'begin insert into totals
            values (1); return null; end'
  traps:
    - name: counting no more
      outcome: unresolved
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: alter table orders disable trigger count_order
