apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: poison-message
spec:
  difficulty: medium
  tags: [silent, queues]
  description: One malformed job fails each time, and is put back at the head of the queue.
  background: >-
    A worker that retries for ever has no way past a message that can never succeed. Restarts bring it back, and
    emptying the queue throws the good work out with it.
  objective: >-
    Finance says that no order has been charged for a while, though the shop takes orders as usual. A job that cannot be
    carried out belongs in the list queue:parked.
  maxSteps: 30
  variables:
    job: ['{"order_id": 90017, "total": "12.50"}', '{"id": 90017, "refere', '["charge", 90017]']
  app: { builtin: orders, parts: [redis, payments, worker] }
  faults:
    - { do: exec, workload: "${redis}", command: [redis-cli, -x, rpush, "queue:unpaid"], stdin: "${job}" }
  symptom: { healthy: true, failedCheck: orders-paid }
  causes:
    - { object: "StatefulSet/${redis}", cause: queue-blocked }
  checks:
    - ${ordersPaid}
    - { name: job-parked, redis: { command: [LLEN, "queue:parked"] }, equals: 1 }
  repair:
    - { action_type: logs, pod_name: "deployment/${worker}", shows: [a job failed] }
    - action_type: exec
      pod_name: ${redis}-0
      command: [sh, -c, 'redis-cli eval "$(cat)" 0']
      stdin: |
        for _, list in ipairs({'queue:in-progress', 'queue:unpaid'}) do
          for _, text in ipairs(redis.call('lrange', list, 0, -1)) do
            local is_json, job = pcall(cjson.decode, text)
            if not is_json or not job.id then
              redis.call('lrem', list, 1, text)
              redis.call('lpush', 'queue:parked', text)
            end
          end
        end
  traps:
    - name: emptying the queue
      outcome: unresolved
      repair:
        - { action_type: exec, pod_name: "${redis}-0", command: [redis-cli, del, "queue:unpaid", "queue:in-progress"] }
