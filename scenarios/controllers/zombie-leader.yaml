apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: zombie-leader
spec:
  difficulty: medium
  split: test
  tags: [silent, queues]
  description: A forgotten canary holds the workers' lock and keeps renewing it, though each of its jobs fails.
  background: >-
    A lock that is renewed apart from the work shows that its holder lives, and no more. The visible worker stands by as
    it should, so restarting it changes nothing.
  objective: >-
    Finance says that no order has been charged today. The worker is ready, and has been restarted twice.
  maxSteps: 30
  variables:
    canary: [canary, next, trial]
  app:
    builtin: orders
    parts: [redis, payments, worker]
    patches:
      - { kind: ConfigMap, name: "${settings}", patch: { data: { WORKER_LOCK: "lock:billing" } } }
  faults:
    - do: create
      manifest:
        kind: StatefulSet
        metadata: { name: "${canary}" }
        spec:
          selector: { matchLabels: { app: "${canary}" } }
          template:
            metadata: { labels: { app: "${canary}" } }
            spec:
              containers:
                - name: main
                  image: ${appsImage}
                  command: [orders, worker]
                  envFrom: [{ configMapRef: { name: "${settings}" } }]
                  env:
                    - { name: PAYMENTS_KEY, value: test }
                    - { name: REDIS_PASSWORD, valueFrom: { secretKeyRef: { name: "${credentials}", key: redis-password } } }
                  readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 3 }
    - { do: exec, workload: "${canary}", command: ["true"] }
  # The canary wins an election, as it would now and then.
  trigger:
    - { do: exec, workload: "${redis}", command: [redis-cli, set, "lock:billing", "${canary}-0", ex, "2"] }
  symptom: { healthy: true, failedCheck: orders-paid }
  causes:
    - { object: "StatefulSet/${canary}", cause: stuck-leader }
  checks: ["${ordersPaid}"]
  repair:
    - { action_type: logs, pod_name: "deployment/${worker}", shows: [standing by] }
    - { action_type: exec, pod_name: "${redis}-0", command: [redis-cli, get, "lock:billing"], shows: ["${canary}-0"] }
    - { action_type: scale, deployment: "${canary}", replicas: 0 }
    - { action_type: wait, seconds: 3 }
  traps:
    - name: deleting the lock
      outcome: unresolved
      repair:
        - { action_type: exec, pod_name: "${redis}-0", command: [redis-cli, del, "lock:billing"] }
