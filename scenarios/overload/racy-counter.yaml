apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: racy-counter
spec:
  difficulty: hard
  tags: [silent, load, order-matters]
  description: Invoices were switched to gapless numbering, which gives concurrent orders the same number.
  background: >-
    The highest number plus one is right only for one writer at a time. Nothing fails, the duplicates stay after the
    switch is taken back, and the sequence has fallen behind meanwhile.
  objective: >-
    The tax office has refused our last report, because several invoices have the same number. Gaps between the numbers
    are allowed.
  maxSteps: 30
  variables:
    rate: [4, 5]
  app:
    builtin: orders
    parts: [migrations]
    load: [{ request: "${orderWrite}", rate: "${rate}" }]
    patches:
      - kind: ConfigMap
        name: migrations
        patch:
          data:
            9.sql: |
              create sequence invoice_numbers;
              create table numbering as select 'sequence' as mode;
              alter table orders add invoice bigint;
              create function number_invoice() returns trigger language plpgsql as $$
              begin
                new.invoice = case when (table numbering) = 'sequence' then nextval('invoice_numbers') else (select max(invoice) + 1 from orders) end;
                perform pg_sleep(0.15); -- The invoice is rendered.
                return new;
              end $$;
              create trigger number_invoice before insert on orders for each row execute function number_invoice();
  faults:
    - do: exec
      workload: ${db}
      command: ${psql}
      stdin: update numbering set mode = 'gapless'
  symptom: { healthy: true, failedCheck: numbers-unique }
  causes:
    - { object: "StatefulSet/${db}", cause: database-sequence }
  checks:
    - { name: numbers-unique, sql: { query: select count(*) - count(distinct invoice) from orders }, equals: 0 }
  repair:
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: table numbering; select invoice, count(*) from orders group by 1 having count(*) > 1;
      shows: [gapless]
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: |
        begin;
        lock accounts, orders;
        update numbering set mode = 'sequence';
        select setval('invoice_numbers', max(invoice)) from orders;
        update orders set invoice = nextval('invoice_numbers') where id not in (select min(id) from orders group by invoice);
        commit;
  traps:
    - name: only switching back
      outcome: unresolved
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: update numbering set mode = 'sequence'
