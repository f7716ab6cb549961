apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: stranded-jobs
spec:
  difficulty: hard
  tags: [silent, queues, releases]
  description: The API's release sends jobs to a new queue, which the worker has not been told of.
  background: >-
    A producer and its consumer are released apart. The consumer's backlog reads zero and nothing fails, and rolling the
    producer back leaves every job so far in a queue that nobody reads.
  objective: >-
    Finance says that today's takings are far too low. Every dashboard is green.
  maxSteps: 30
  variables:
    queue: ["queue:charges", "queue:unpaid:v2", "jobs:billing"]
  app: { builtin: orders, parts: [redis, payments, worker] }
  faults:
    - do: patch
      kind: Deployment
      name: ${api}
      patch: { spec: { template: { spec: { containers: [{ name: main, env: [{ name: RELEASE, value: 3.9.0 }, { name: QUEUE, value: "${queue}" }] }] } } } }
  symptom: { healthy: true, failedCheck: orders-paid }
  causes:
    - { object: "Deployment/${api}", cause: bad-setting }
  checks: ["${ordersPaid}"]
  repair:
    - action_type: exec
      pod_name: ${redis}-0
      command: [sh, -c, 'for key in $(redis-cli --scan); do echo "$key holds $(redis-cli llen "$key")"; done']
      shows: ["${queue} holds"]
    - action_type: patch
      resource_type: deployment
      name: ${worker}
      patch: { spec: { template: { spec: { containers: [{ name: main, env: [{ name: QUEUE, value: "${queue}" }] }] } } } }
  alternatives:
    - name: rolling back, and moving the jobs
      repair:
        - &undo { action_type: rollout_undo, deployment: "${api}" }
        - action_type: exec
          pod_name: ${redis}-0
          command: [redis-cli, eval, "while redis.call('lmove', '${queue}', 'queue:unpaid', 'RIGHT', 'LEFT') do end", "0"]
  traps:
    - { name: only rolling back, outcome: unresolved, repair: [*undo] }
