# PgBouncer, in transaction mode, between the app and PostgreSQL.
manifests:
  - kind: Secret
    metadata: { name: "${pooler}-users" }
    stringData:
      userlist.txt: |
        "orders" "${passwords.orders}"
  - kind: ConfigMap
    metadata: { name: "${pooler}" }
    data:
      pgbouncer.ini: |
        [databases]
        orders = host=${db} dbname=orders

        [pgbouncer]
        listen_addr = *
        listen_port = 5432
        unix_socket_dir =
        auth_type = scram-sha-256
        auth_file = /etc/pooler-users/userlist.txt
        admin_users = orders
        pool_mode = transaction
        default_pool_size = 6
        min_pool_size = 3
        server_round_robin = 1
        server_connect_timeout = 1
        server_login_retry = 0.5
        dns_nxdomain_ttl = 1
        log_connections = 0
        log_disconnections = 0
  - kind: Service
    metadata: { name: "${pooler}" }
    spec: { selector: { app: "${pooler}" }, ports: [{ name: postgres, port: 5432 }] }
  - kind: Deployment
    metadata: { name: "${pooler}" }
    spec:
      selector: { matchLabels: { app: "${pooler}" } }
      template:
        metadata: { labels: { app: "${pooler}" } }
        spec:
          # On SIGTERM it waits for its clients to leave, which a pool never does.
          terminationGracePeriodSeconds: 1
          containers:
            - name: main
              image: ${appsImage}
              command: [pgbouncer, /etc/pooler/pgbouncer.ini]
              ports: [{ name: postgres, containerPort: 5432 }]
              readinessProbe: { tcpSocket: { port: 5432 }, periodSeconds: 1, timeoutSeconds: 3 }
              resources: { requests: { cpu: 20m, memory: 8Mi }, limits: { memory: 128Mi } }
              volumeMounts: [{ name: config, mountPath: /etc/pooler }, { name: users, mountPath: /etc/pooler-users }]
          volumes:
            - { name: config, configMap: { name: "${pooler}" } }
            - { name: users, secret: { secretName: "${pooler}-users" } }
patches:
  - { kind: ConfigMap, name: "${settings}", patch: { data: { PGHOST: "${pooler}" } } }
