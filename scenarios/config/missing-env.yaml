apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: missing-env
spec:
  difficulty: easy
  split: test
  coreActions: true
  description: A release drops an environment variable that the app needs.
  variables:
    lost:
      - { tier: "${frontend}", name: UPSTREAM_URL, from: { configMapKeyRef: { name: "${settings}", key: api-url } } }
      - { tier: "${api}", name: UPSTREAM_URL, from: { configMapKeyRef: { name: "${settings}", key: store-url } } }
      - { tier: "${api}", name: STORE_PASSWORD, from: { secretKeyRef: { name: "${credentials}", key: password } } }
  app: { builtin: sample }
  startBroken: true
  faults:
    - do: patch
      kind: Deployment
      name: ${lost.tier}
      patch:
        spec:
          template:
            spec:
              containers:
                - name: main
                  env: [{ name: "${lost.name}", $patch: delete }]
  symptom:
    pod: { workload: "${lost.tier}", status: CrashLoopBackOff }
    requestsFail: true
  causes:
    - { object: "Deployment/${lost.tier}", cause: missing-setting }
  repair:
    - action_type: patch
      resource_type: deployment
      name: ${lost.tier}
      patch:
        spec:
          template:
            spec:
              containers:
                - name: main
                  env: [{ name: "${lost.name}", valueFrom: "${lost.from}" }]
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${lost.tier}" }
  traps:
    - name: adding replicas
      outcome: unresolved
      repair:
        - { action_type: scale, deployment: "${lost.tier}", replicas: 3 }
