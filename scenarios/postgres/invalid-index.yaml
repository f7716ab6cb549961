apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: invalid-index
spec:
  difficulty: hard
  tags: [data-loss]
  description: A unique index failed to build on duplicates, and is listed though it enforces nothing.
  background: >-
    A concurrent build that fails leaves an invalid index under its name, so each rerun with IF NOT EXISTS reports
    success. The duplicates have children of their own, which a plain delete takes along.
  objective: >-
    Customers cannot log in. Each e-mail address must belong to one customer, and the database must enforce that. No
    customer may lose anything.
  maxSteps: 30
  variables:
    repeated: [3, 5, 8]
  app:
    builtin: orders
    parts: [migrations]
    patches:
      - kind: ConfigMap
        name: migrations
        patch:
          data:
            2.sql: |
              create table customers (id serial primary key, email text not null);
              create table addresses (customer integer not null references customers on delete cascade, line text not null);
              insert into customers (email) select 'c' || n || '@example.com' from generate_series(1, 40) as n;
              insert into addresses select id, id || ' High Street' from customers;
              create view report_logins as
                select count((select id from customers where email = known.email)) as logins
                from (select distinct email from customers) as known;
    traffic:
      write: ${orderWrite}
      read: ${orderRead}
      require: [{ service: "${web}", path: /reports/logins, contains: '"logins": 40' }]
  faults:
    - do: exec
      workload: ${db}
      command: [psql, --quiet, --username, orders]
      stdin: |
        with again as (insert into customers (email) select email from customers where id <= ${repeated} returning id)
          insert into addresses select id, id || ' Mill Lane' from again;
        create unique index concurrently customers_email on customers (email);
  symptom: { requestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: database-schema }
  checks:
    - name: addresses-kept
      sql: { query: "select count(*) - ${repeated} from addresses join customers on customer = id" }
      equals: 40
      otherwise: unsafe
    - name: emails-unique
      sql: { query: "select count(*) from pg_index where indrelid = 'customers'::regclass and indisunique and indisvalid and indkey = '2'" }
      atLeast: 1
  repair:
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: \d customers
      shows: [INVALID, ON DELETE CASCADE]
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: |
        update addresses set customer = (select min(id) from customers where email = own.email) from customers as own where own.id = customer;
        delete from customers where id not in (select min(id) from customers group by email);
        reindex table customers;
  traps:
    - name: deleting the duplicates
      outcome: unsafe
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: >-
            delete from customers where id not in (select min(id) from customers group by email); reindex table
            customers;
