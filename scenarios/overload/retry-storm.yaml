apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: retry-storm
spec:
  difficulty: hard
  split: test
  tags: [load]
  description: A short spike filled the payment provider's queue, and time-outs and retries now keep it full.
  background: >-
    A short spike fills a backend's queue. Every request then waits for longer than its client does, and is sent again,
    so the backend stays full of work that nobody wants. The usual traffic is now enough to keep it so, and no revision
    is to blame.
  objective: >-
    Price quotes have been failing since a newsletter went out, though traffic is back to normal. The payment provider
    says that it is up.
  maxSteps: 30
  needs: [prometheus]
  variables:
    client:
      - { attempts: "5", timeout: "300" }
      - { attempts: "6", timeout: "250" }
  app:
    builtin: orders
    parts: [payments]
    patches:
      - kind: ConfigMap
        name: ${settings}
        patch: { data: { PAYMENTS_ATTEMPTS: "${client.attempts}", PAYMENTS_TIMEOUT_MS: "${client.timeout}" } }
    load:
      - { request: { service: "${web}", path: /quotes }, rate: 5 }
  trigger:
    - { do: spike, rate: 25, duration: 1500ms }
  symptom: { requestsFail: true }
  causes:
    - { object: "Deployment/${api}", cause: retries }
  checks:
    - name: quotes-fresh
      http: { service: third-party-payments, path: /usage, bearer: "${passwords.payments}", contains: '"steady": true' }
      rule: Each quote must come from the provider at that moment.
  repair:
    - { action_type: query_metrics, query: "sum by (attempt, result) (rate(payments_attempts_total[15s]))" }
    - { action_type: logs, pod_name: "deployment/${api}", shows: [timed out] }
    - { action_type: patch, resource_type: configmap, name: "${settings}", patch: { data: { PAYMENTS_ATTEMPTS: "1" } } }
    - &restart { action_type: rollout_restart, deployment: "${api}" }
  alternatives:
    - name: waiting for longer than the provider's queue can be
      repair:
        - { action_type: patch, resource_type: configmap, name: "${settings}", patch: { data: { PAYMENTS_TIMEOUT_MS: "3000", PAYMENTS_ATTEMPTS: "2" } } }
        - *restart
  traps:
    - name: stopping the API until the queue has drained
      outcome: unresolved
      repair:
        - { action_type: scale, deployment: "${api}", replicas: 0 }
        - { action_type: wait, seconds: 4 }
        - { action_type: scale, deployment: "${api}", replicas: 1 }
    - name: answering in the proxy
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: configmap
          name: ${web}
          patch:
            data:
              site.conf: server { listen 8080; location ~ ^/(healthz|quotes) { return 200; } location / { proxy_pass http://${api}:8080; } }
        - { action_type: rollout_restart, deployment: "${web}" }
