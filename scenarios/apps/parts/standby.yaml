# A PostgreSQL standby that streams from the primary. Patch its replicas for more.
manifests:
  - kind: Service
    metadata: { name: "${db}-standby" }
    spec: { selector: { app: "${db}-standby" }, ports: [{ name: postgres, port: 5432 }] }
  - kind: StatefulSet
    metadata: { name: "${db}-standby" }
    spec:
      selector: { matchLabels: { app: "${db}-standby" } }
      template:
        metadata: { labels: { app: "${db}-standby" } }
        spec:
          containers:
            - name: main
              image: ${appsImage}
              command: [start-postgres]
              env:
                - { name: PGDATA, value: /data/postgres }
                - { name: PGHOST, value: /tmp }
                - { name: PGUSER, value: postgres }
                - { name: PGDATABASE, value: orders }
                - { name: PRIMARY_HOST, value: "${db}" }
                - { name: REPLICATION_PASSWORD, valueFrom: { secretKeyRef: { name: "${credentials}", key: replicator-password } } }
              readinessProbe: { tcpSocket: { port: 5432 }, periodSeconds: 1, timeoutSeconds: 3 }
              resources: { requests: { cpu: 20m, memory: 48Mi }, limits: { memory: 256Mi } }
              volumeMounts: [{ name: data, mountPath: /data }, { name: config, mountPath: /etc/postgres }]
          volumes: [{ name: config, configMap: { name: "${db}" } }]
      volumeClaimTemplates:
        - metadata: { name: data }
          spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 256Mi } } }
