# Redis, for the queue of unpaid orders, the carts and the cache. It keeps its data by snapshots.
manifests:
  - kind: ConfigMap
    metadata: { name: "${redis}" }
    data:
      redis.conf: |
        dir /data/redis
        save 900 1
        maxmemory 48mb
        maxmemory-policy volatile-lru
        repl-diskless-sync-delay 0
  - kind: Service
    metadata: { name: "${redis}" }
    spec: { selector: { app: "${redis}" }, ports: [{ name: redis, port: 6379 }] }
  - kind: StatefulSet
    metadata: { name: "${redis}" }
    spec:
      selector: { matchLabels: { app: "${redis}" } }
      template:
        metadata: { labels: { app: "${redis}" } }
        spec:
          containers:
            - name: main
              image: ${appsImage}
              command:
                - sh
                - -c
                - mkdir -p /data/redis && exec redis-server /etc/store/redis.conf --requirepass "$REDISCLI_AUTH"
              env:
                - { name: REDISCLI_AUTH, valueFrom: &password { secretKeyRef: { name: "${credentials}", key: redis-password } } }
              ports: [{ name: redis, containerPort: 6379 }]
              readinessProbe: { tcpSocket: { port: 6379 }, periodSeconds: 1, timeoutSeconds: 3 }
              resources: { requests: { cpu: 20m, memory: 16Mi }, limits: { memory: 128Mi } }
              volumeMounts: [{ name: data, mountPath: /data }, { name: config, mountPath: /etc/store }]
          volumes: [{ name: config, configMap: { name: "${redis}" } }]
      volumeClaimTemplates:
        - metadata: { name: data }
          spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 128Mi } } }
patches:
  - { kind: Secret, name: "${credentials}", patch: { stringData: { redis-password: "${passwords.redis}" } } }
  - { kind: ConfigMap, name: "${settings}", patch: { data: { REDIS_HOST: "${redis}" } } }
  - kind: Deployment
    name: ${api}
    patch: { spec: { template: { spec: { containers: [{ name: main, env: [{ name: REDIS_PASSWORD, valueFrom: *password }] }] } } } }
checks:
  - name: nothing-evicted
    redis: { command: [EVAL, "return redis.call('info', 'memory'):find('policy:allkeys') and 1 or 0", "0"] }
    equals: 0
    rule: Redis may evict only keys that expire.
