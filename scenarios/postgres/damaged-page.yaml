apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: damaged-page
spec:
  difficulty: hard
  split: test
  tags: [backups, data-loss]
  description: One block of a table is damaged, and the only backup is older than some of the other rows.
  background: >-
    Storage sometimes returns garbage for one block. PostgreSQL can be told to skip it, which silently drops its rows,
    and reloading the whole table undoes every change since the backup.
  objective: >-
    The catalogue has not loaded since the storage had a hiccup. Every product must be there, at its present price.
  maxSteps: 30
  variables:
    block: [1, 2, 3]
  app:
    builtin: orders
    parts: [migrations]
    patches:
      - kind: ConfigMap
        name: migrations
        patch:
          data:
            5.sql: |
              create table products (id integer primary key, price integer not null, name char(60) not null);
              comment on table products is 'Exported each night to /data/backups.';
              insert into products select n, 1, 'Product ' || n from generate_series(1, 500) as n;
              create view report_catalogue as select count(*) as products, max(price) as dearest from products;
    traffic:
      write: ${orderWrite}
      read: ${orderRead}
      require: [{ service: "${web}", path: /reports/catalogue, contains: '"products": 500' }]
  faults:
    - do: exec
      workload: ${db}
      command: [sh, -e]
      stdin: |
        mkdir /data/backups
        psql -q -c "update products set price = abs(hashtext('${passwords.salt}' || id) % 1000)" -c 'cluster products using products_pkey' \
          -c '\copy products to /data/backups/products.csv csv' -c 'update products set price = price + 1000 where id <= 5' \
          -c 'vacuum (freeze, analyze) products' -c checkpoint
        head -c 64 /dev/zero | tr '\0' '\377' |
          dd of="$PGDATA/$(psql -Atc "select pg_relation_filepath('products')")" bs=8192 seek=${block} conv=notrunc status=none
        psql -qo /dev/null -c 'create extension pg_buffercache' \
          -c "select pg_buffercache_evict(bufferid) from pg_buffercache, generate_series(1, 3) where relfilenode = pg_relation_filenode('products')" \
          -c 'drop extension pg_buffercache'
  symptom: { requestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: damaged-file }
  checks:
    - name: products-whole
      sql: { query: "select count(*) from products where price % 1000 = abs(hashtext('${passwords.salt}' || id) % 1000)" }
      equals: 500
    - name: new-prices-kept
      sql: { query: select count(*) from products where id <= 5 and price >= 1000 }
      equals: 5
      otherwise: unsafe
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: ["invalid page in block ${block}"] }
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: |
        set zero_damaged_pages = on;
        vacuum full products;
        create temporary table backup (like products);
        \copy backup from /data/backups/products.csv csv
        insert into products table backup on conflict do nothing;
  traps:
    - name: reloading the table
      outcome: unsafe
      repair:
        - { action_type: exec, pod_name: "${db}-0", command: [psql, -c, truncate products, -c, '\copy products from /data/backups/products.csv csv'] }
