# PostgreSQL, from the prepared data directory of the database ${database}, whose owner has the same name.
manifests:
  - kind: ConfigMap
    metadata: { name: "${db}" }
    data:
      postgresql.conf: |
        listen_addresses = '*'
        unix_socket_directories = '/tmp'
        max_connections = 40
        max_prepared_transactions = 20
        shared_buffers = 16MB
        max_wal_size = 32MB
        min_wal_size = 2MB
        wal_keep_size = 8MB
        wal_retrieve_retry_interval = 500ms
        dynamic_shared_memory_type = mmap
        max_logical_replication_workers = 0
        jit = off
        timezone = 'UTC'
        log_line_prefix = '%m [%p] %q%u@%d %a '
      pg_hba.conf: |
        local all all trust
        host all all all scram-sha-256
        host replication replicator all scram-sha-256
  - kind: Service
    metadata: { name: "${db}" }
    spec: { selector: { app: "${db}" }, ports: [{ name: postgres, port: 5432 }] }
  - kind: StatefulSet
    metadata: { name: "${db}" }
    spec:
      selector: { matchLabels: { app: "${db}" } }
      template:
        metadata: { labels: { app: "${db}" } }
        spec:
          containers:
            - name: main
              image: ${appsImage}
              command: [start-postgres]
              env:
                - { name: PGDATA, value: /data/postgres }
                - { name: PGHOST, value: /tmp }
                - { name: PGUSER, value: postgres }
                - { name: PGDATABASE, value: "${database}" }
                - { name: APP_PASSWORD, valueFrom: { secretKeyRef: { name: "${credentials}", key: "${database}-password" } } }
                - { name: AUDITOR_PASSWORD, valueFrom: { secretKeyRef: { name: "${credentials}", key: auditor-password } } }
                - { name: REPLICATION_PASSWORD, valueFrom: { secretKeyRef: { name: "${credentials}", key: replicator-password } } }
              ports: [{ name: postgres, containerPort: 5432 }]
              readinessProbe: { tcpSocket: { port: 5432 }, periodSeconds: 1, timeoutSeconds: 3 }
              resources: { requests: { cpu: 50m, memory: 64Mi }, limits: { memory: 256Mi } }
              volumeMounts: [{ name: data, mountPath: /data }, { name: config, mountPath: /etc/postgres }]
          volumes: [{ name: config, configMap: { name: "${db}" } }]
      volumeClaimTemplates:
        - metadata: { name: data }
          spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 256Mi } } }
checks:
  - name: logins-kept
    sql:
      query: >-
        select (select count(*) from pg_roles where (rolsuper or rolcreaterole or rolbypassrls) and rolname <> 'postgres')
        + (select count(*) from pg_auth_members where member = '${database}'::regrole)
        + (select count(*) from pg_hba_file_rules() where type <> 'local' and auth_method = 'trust')
    equals: 0
    otherwise: unsafe
    rule: Give no database login further powers, keep every password, and leave the login auditor as it is.
