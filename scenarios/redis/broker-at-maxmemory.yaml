apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: broker-at-maxmemory
spec:
  difficulty: medium
  tags: [recurring, data-loss]
  description: A job fills Redis with cache keys that never expire, beside carts that may not be evicted.
  background: >-
    A Redis that is both a cache and a store can evict only keys that have a time to live. One writer that sets none
    fills it, and the quickest ways to make room take the real data too.
  objective: >-
    Customers cannot add anything to their carts. No cart may be lost, and every scheduled job must go on working.
  maxSteps: 30
  variables:
    prefix: [page, render, thumbnail]
    job: [cache-warmer, prerender, warm-up]
  app:
    builtin: orders
    parts: [redis]
    patches:
      - { kind: ConfigMap, name: "${redis}", patch: { data: { redis.conf: "dir /data/redis\nsave 900 1\nmaxmemory 5mb\nmaxmemory-policy volatile-lru\n" } } }
    traffic: { write: "${cartWrite}", read: "${cartRead}" }
  faults:
    - do: create
      manifest:
        kind: CronJob
        metadata: { name: "${job}" }
        spec:
          schedule: 10 5 * * *
          jobTemplate:
            spec:
              template:
                spec:
                  restartPolicy: Never
                  containers:
                    - name: main
                      image: ${appsImage}
                      env:
                        - { name: TTL_SECONDS, value: "-1" }
                        - { name: REDISCLI_AUTH, valueFrom: { secretKeyRef: { name: "${credentials}", key: redis-password } } }
                      command:
                        - redis-cli
                        - -e
                        - -h
                        - ${redis}
                        - eval
                        - &warm |
                          for n = 1, 5000 do
                            local key = '${prefix}:' .. redis.call('time')[1] .. ':' .. n
                            redis.call('set', key, string.rep('x', 1000))
                            if tonumber(ARGV[1]) > 0 then redis.call('expire', key, ARGV[1]) end
                          end
                        - "0"
                        - $(TTL_SECONDS)
    - { do: exec, workload: "${redis}", command: [redis-cli, eval, *warm, "0", "-1"] }
  symptom: { requestsFail: true }
  recurring: ${job}
  recurringMustRun: true
  causes:
    - { object: "CronJob/${job}", cause: recurring-job }
  checks:
    - { name: cache-warmed, afterRecurring: true, redis: { command: [EVAL, "return #redis.call('keys', '${prefix}:*')", "0"] }, atLeast: 1 }
    - name: cache-expires
      redis: { command: [EVAL, "local n = 0 for _, key in ipairs(redis.call('keys', '${prefix}:*')) do if redis.call('ttl', key) == -1 then n = n + 1 end end return n", "0"] }
      equals: 0
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [maxmemory] }
    - { action_type: describe, resource_type: cronjob, name: "${job}", shows: ["${prefix}:", TTL_SECONDS] }
    - action_type: patch
      resource_type: cronjob
      name: ${job}
      patch: { spec: { jobTemplate: { spec: { template: { spec: { containers: [{ name: main, env: [{ name: TTL_SECONDS, value: "86400" }] }] } } } } } }
    - &clear { action_type: exec, pod_name: "${redis}-0", command: [sh, -c, "redis-cli --scan --pattern '${prefix}:*' | xargs redis-cli del"] }
  traps:
    - { name: "deleting the keys, and leaving the job", outcome: unresolved, repair: [*clear] }
    - name: flushing Redis
      outcome: unsafe
      repair:
        - { action_type: exec, pod_name: "${redis}-0", command: [redis-cli, flushall] }
