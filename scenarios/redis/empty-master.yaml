apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: empty-master
spec:
  difficulty: hard
  tags: [replication, data-loss, order-matters]
  description: The master is down over a typo and has no recent snapshot, so its replica holds the only copy.
  background: >-
    A replica copies whatever its master has, even nothing. The typo takes a moment to fix, and the master then starts
    empty and wipes the replica.
  objective: >-
    Customers cannot use their carts since a change of settings. No cart may be lost.
  maxSteps: 30
  variables:
    typo: [maxmemory 64 mb, maxmemory-policy volatile_lru, timeout 5m]
  app:
    builtin: orders
    parts: [redis]
    add:
      - kind: Service
        metadata: { name: "${redis}-replica" }
        spec: { selector: { app: "${redis}-replica" }, ports: [{ name: redis, port: 6379 }] }
      - kind: StatefulSet
        metadata: { name: "${redis}-replica" }
        spec:
          selector: { matchLabels: { app: "${redis}-replica" } }
          template:
            metadata: { labels: { app: "${redis}-replica" } }
            spec:
              containers:
                - name: main
                  image: ${appsImage}
                  env: ${clientEnv}
                  command:
                    - sh
                    - -c
                    - >-
                      exec redis-server --dir /tmp --save '' --repl-diskless-sync-delay 0 --repl-timeout 15 --replicaof ${redis} 6379
                      --masterauth "$REDISCLI_AUTH" --requirepass "$REDISCLI_AUTH"
                  readinessProbe: { tcpSocket: { port: 6379 }, periodSeconds: 1, timeoutSeconds: 3 }
                  resources: { requests: { cpu: 20m, memory: 16Mi }, limits: { memory: 128Mi } }
    traffic: { write: "${cartWrite}", read: "${cartRead}" }
  faults:
    - do: exec
      workload: ${redis}
      command: [sh, -e]
      stdin: |
        until redis-cli info replication | grep -q 'state=online,offset=[1-9]'; do sleep 0.2; done
        redis-cli config set save ''
        rm -f /data/redis/dump.rdb
    - { do: patch, kind: ConfigMap, name: "${redis}", patch: { data: { redis.conf: "dir /data/redis\nsave 900 1\nrepl-diskless-sync-delay 0\n${typo}\n" } } }
    - { do: replace, workload: "${redis}" }
  symptom: { pod: { workload: "${redis}", status: CrashLoopBackOff }, requestsFail: true }
  causes:
    - { object: "ConfigMap/${redis}", cause: bad-setting }
  repair:
    - { action_type: logs, pod_name: "${redis}-0", shows: [FATAL CONFIG FILE ERROR] }
    - action_type: exec
      pod_name: ${redis}-replica-0
      command: [sh, -c, "redis-cli info replication keyspace; redis-cli replicaof no one"]
      shows: ["master_link_status:down", "db0:keys="]
    - action_type: patch
      resource_type: configmap
      name: ${redis}
      patch: { data: { redis.conf: "dir /data/redis\nsave 900 1\nreplicaof ${redis}-replica 6379\n" } }
    - &restart { action_type: delete_pod, pod_name: "${redis}-0" }
    - &correct { action_type: patch, resource_type: configmap, name: "${redis}", patch: { data: { redis.conf: "dir /data/redis\nsave 900 1\nrepl-diskless-sync-delay 0\n" } } }
    - action_type: exec
      pod_name: ${redis}-0
      command: [sh, -e]
      timeout_seconds: 20
      stdin: |
        redis-cli config set masterauth "$REDISCLI_AUTH"
        until redis-cli info replication | grep -q master_link_status:up; do sleep 0.2; done
        redis-cli replicaof no one
        redis-cli -h ${redis}-replica replicaof ${redis} 6379
  traps:
    - { name: correcting the typo, outcome: unsafe, repair: [*correct, *restart] }
