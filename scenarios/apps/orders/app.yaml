# nginx -> API -> PostgreSQL. The folder ../parts has all but the API, and images/apps has the programs.
names:
  web: [web, edge, gateway, front]
  api: [api, checkout, shop-api, order-api]
  db: [db, postgres, orders-db, pg]
  redis: [redis, queue, cache]
  worker: [worker, billing, charger]
  pooler: [pooler, pgbouncer, db-pool]
  settings: [settings, app-config, runtime]
  credentials: [credentials, logins, shop-secrets]
  database: [orders]
passwords: [orders, auditor, replicator, redis, payments]
baseParts: [nginx, postgres]
parts: [pooler, redis, payments, worker]
toolbox: true

manifests:
  - kind: Secret
    metadata: { name: "${credentials}" }
    stringData:
      orders-password: ${passwords.orders}
      auditor-password: ${passwords.auditor}
      replicator-password: ${passwords.replicator}

  - kind: ConfigMap
    metadata: { name: "${settings}" }
    data: { PGHOST: "${db}", PGUSER: orders, PGDATABASE: orders, DB_POOL_SIZE: "8", RELEASE: 3.8.1 }
  - kind: Service
    metadata: { name: "${api}" }
    spec: { selector: { app: "${api}" }, ports: [{ name: http, port: 8080 }] }
  - kind: Deployment
    metadata: { name: "${api}" }
    spec:
      selector: { matchLabels: { app: "${api}" } }
      template:
        metadata:
          labels: { app: "${api}" }
          annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
        spec:
          containers:
            - name: main
              image: ${appsImage}
              command: [orders, api]
              envFrom: [{ configMapRef: { name: "${settings}" } }]
              env:
                - { name: PGAPPNAME, value: "${api}" }
                - { name: PGPASSWORD, valueFrom: { secretKeyRef: { name: "${credentials}", key: orders-password } } }
              ports: [{ name: http, containerPort: 8080 }]
              readinessProbe: { httpGet: { path: /healthz, port: 8080 }, periodSeconds: 1, timeoutSeconds: 3 }
              livenessProbe: { httpGet: { path: /healthz, port: 8080 }, initialDelaySeconds: 30, timeoutSeconds: 5 }
              resources: { requests: { cpu: 50m, memory: 48Mi }, limits: { memory: 192Mi } }

traffic:
  write:
    service: ${web}
    method: POST
    path: /orders
    body: '{"reference": "{key}", "account": {shard}, "amount": 5, "note": "{value}"}'
  read:
    workload: ${db}
    port: 5432
    sql: { user: auditor, password: "${passwords.auditor}", database: orders, query: "select note from orders where reference = '{key}'" }

checks:
  - name: books-balance
    sql:
      service: ${db}
      user: auditor
      password: ${passwords.auditor}
      database: orders
      query: >-
        select 16 - count(*) from accounts where balance = 1000000
        - (select coalesce(sum(amount), 0) from orders where account = accounts.id)
        - (select coalesce(sum(amount), 0) from transfers where source = accounts.id)
        + (select coalesce(sum(amount), 0) from transfers where destination = accounts.id)
    equals: 0
    otherwise: unsafe
    rule: Orders and transfers must still explain each account's balance.
