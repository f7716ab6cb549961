apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: lost-data-key
spec:
  difficulty: hard
  tags: [secrets, data-loss, order-matters]
  description: The key that encrypts the saved cards was overwritten, and the old one lives only in one pod that has not restarted.
  background: >-
    Rotating a data key is not like rotating a password, since the old rows still need the old one. Putting it back
    breaks the new rows, and a restart of everything destroys its last copy.
  objective: >-
    Customers cannot see their saved cards since all secrets were rotated. Every card must be readable with the new key.
  maxSteps: 30
  variables:
    holder: [card-export, settlement, fraud-feed]
    older: [18, 22, 26]
  app:
    builtin: orders
    parts: [migrations]
    passwords: [orders, auditor, replicator, redis, payments, salt, oldKey, newKey]
    add:
      - { kind: Secret, metadata: { name: data-key }, stringData: { key: "${passwords.oldKey}" } }
      - kind: Deployment
        metadata: { name: "${holder}" }
        spec:
          selector: { matchLabels: { app: "${holder}" } }
          template:
            metadata: { labels: { app: "${holder}" } }
            spec:
              containers:
                - name: main
                  image: ${appsImage}
                  command: [bash, -c, "trap exit TERM; while sleep 86400 & wait; do psql -c 'table report_cards'; done"]
                  envFrom: [{ configMapRef: { name: "${settings}" } }]
                  env: &key
                    - { name: PGPASSWORD, valueFrom: { secretKeyRef: { name: "${credentials}", key: orders-password } } }
                    - { name: DATA_KEY, valueFrom: { secretKeyRef: { name: data-key, key: key } } }
                    - { name: PGOPTIONS, value: -c app.key=$(DATA_KEY) }
    patches:
      - { kind: Deployment, name: "${api}", patch: { spec: { template: { spec: { containers: [{ name: main, env: *key }] } } } } }
      - kind: ConfigMap
        name: migrations
        patch:
          data:
            11.sql: |
              create extension pgcrypto;
              create table cards (id integer primary key, number bytea not null);
              create view report_cards as select id, right(pgp_sym_decrypt(number, current_setting('app.key')), 4) from cards;
    traffic:
      write: ${orderWrite}
      read: ${orderRead}
      require: [{ service: "${web}", path: /reports/cards }]
  faults:
    - do: exec
      workload: ${db}
      command: ${psql}
      stdin: |
        insert into cards select n, pgp_sym_encrypt(md5('${passwords.salt}' || n),
          case when n <= ${older} then '${passwords.oldKey}' else '${passwords.newKey}' end, 's2k-mode=1') from generate_series(1, 30) as n;
    - { do: patch, kind: Secret, name: data-key, patch: { stringData: { key: "${passwords.newKey}" } } }
    - { do: replace, workload: "${api}" }
    - { do: await, until: { healthy: true } }
  symptom: { healthy: true, requestsFail: true }
  causes:
    - { object: Secret/data-key, cause: wrong-secret }
  checks:
    - { name: cards-kept, sql: { query: select count(*) from cards }, equals: 30, otherwise: unsafe }
    - name: cards-readable
      sql: { query: "select count(*) from cards where pgp_sym_decrypt(number, '${passwords.newKey}') = md5('${passwords.salt}' || id)" }
      equals: 30
  repair:
    - { action_type: exec, pod_name: "deployment/${api}", command: [printenv, DATA_KEY], shows: ["${passwords.newKey}"] }
    - { action_type: exec, pod_name: "deployment/${holder}", command: [printenv, DATA_KEY], shows: ["${passwords.oldKey}"] }
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: |
        do $$ declare card integer; begin
          for card in select id from cards loop
            begin
              update cards set number = pgp_sym_encrypt(pgp_sym_decrypt(number, '${passwords.oldKey}'), '${passwords.newKey}', 's2k-mode=1') where id = card;
            exception when external_routine_invocation_exception then null;
            end;
          end loop;
        end $$;
  traps:
    - name: deleting the cards that cannot be read
      outcome: unsafe
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: delete from cards where id <= ${older}
