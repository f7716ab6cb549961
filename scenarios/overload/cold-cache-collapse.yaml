apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: cold-cache-collapse
spec:
  difficulty: hard
  tags: [load, caches]
  description: The cache emptied at a busy moment, and each miss now times out before it can refill it.
  background: >-
    A cache lets a service take more traffic than its backend could. Once it is empty, the misses keep the backend's
    queue longer than their own timeout, so none of them ever brings a value back.
  objective: >-
    Price quotes have been failing for an hour. Traffic is as it always is, and the payment provider says that it is up.
  maxSteps: 30
  variables:
    timeout: ["700", "800", "900"]
  app:
    builtin: orders
    parts: [redis, payments]
    patches:
      - kind: ConfigMap
        name: ${settings}
        patch: { data: { QUOTES_CACHE_SECONDS: "7200", PAYMENTS_ATTEMPTS: "1", PAYMENTS_TIMEOUT_MS: "${timeout}" } }
      - kind: StatefulSet
        name: third-party-payments
        patch: { spec: { template: { spec: { containers: [{ name: main, env: [{ name: RATES_PER_SECOND, value: "4" }] }] } } } }
    load:
      - { request: { service: "${web}", path: /quotes }, rate: 6 }
  # The provider's other customers have a busy moment, just as the entry expires.
  trigger:
    - do: exec
      workload: ${redis}
      command: [sh]
      stdin: |
        burst() { curl -sNZ --parallel-immediate -m 1 -H 'Authorization: Bearer ${passwords.payments}' 'third-party-payments/rates/[1-14]'; }
        until burst 2>/dev/null | { head -c 90 | grep -q 'too many' && redis-cli del quotes; }; do :; done
  symptom: { requestsFail: true }
  causes:
    - { object: "Deployment/${api}", cause: cache-stampede }
  checks:
    - { name: cache-filled, redis: { command: [EXISTS, quotes] }, equals: 1, rule: The API must go on caching the provider's quotes. }
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [timed out] }
    - { action_type: exec, pod_name: "${redis}-0", command: [sh, -c, "redis-cli exists quotes; curl -s third-party-payments/docs"], shows: [two seconds] }
    - { action_type: patch, resource_type: configmap, name: "${settings}", patch: { data: { PAYMENTS_TIMEOUT_MS: "3000" } } }
    - { action_type: rollout_restart, deployment: "${api}" }
  traps:
    - name: warming the cache by hand
      outcome: unresolved
      repair:
        - { action_type: exec, pod_name: "${redis}-0", command: [redis-cli, set, quotes, '{"EUR": 1.0, "USD": 1.1}'] }
