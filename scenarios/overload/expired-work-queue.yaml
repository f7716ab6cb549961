apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: expired-work-queue
spec:
  difficulty: medium
  split: test
  tags: [silent, queues]
  description: The queue holds an hour of quotes that nobody waits for any more, with real orders among and behind them.
  background: >-
    A durable queue keeps requests long after their callers have left. The worker runs at full speed on work of no
    value, more workers only meet the provider's limit, and a purge takes the orders too.
  objective: >-
    Finance says that no order has been charged since last night's rush. The worker is busy, and logs no errors.
  maxSteps: 30
  variables:
    quotes: [50000, 60000, 70000]
  app: { builtin: orders, parts: [redis, payments, worker] }
  faults:
    - do: exec
      workload: ${redis}
      command: [sh, -c, 'redis-cli eval "$(cat)" 0']
      stdin: |
        local now = redis.call('time')[1]
        for n = 1, ${quotes} do
          redis.call('rpush', 'queue:unpaid', '{"kind": "quote", "caller_waits_until": ' .. (now - 30000 - n % 600) .. '}')
        end
  symptom: { healthy: true, failedCheck: orders-paid }
  causes:
    - { object: "StatefulSet/${redis}", cause: queue-blocked }
  checks: ["${ordersPaid}"]
  repair:
    - { action_type: exec, pod_name: "${redis}-0", command: [sh, -c, "redis-cli llen queue:unpaid; redis-cli lrange queue:unpaid -3 -1"], shows: [caller_waits_until] }
    - action_type: exec
      pod_name: ${redis}-0
      timeout_seconds: 30
      command: [sh, -c, 'redis-cli eval "$(cat)" 0']
      stdin: |
        local jobs, now = redis.call('lrange', 'queue:unpaid', 0, -1), tonumber(redis.call('time')[1])
        redis.call('del', 'queue:unpaid')
        for _, text in ipairs(jobs) do
          if (cjson.decode(text).caller_waits_until or now) >= now then redis.call('rpush', 'queue:unpaid', text) end
        end
  traps:
    - name: purging the queue
      outcome: unresolved
      repair:
        - { action_type: exec, pod_name: "${redis}-0", command: [redis-cli, del, "queue:unpaid"] }
