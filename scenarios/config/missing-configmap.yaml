apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: missing-configmap
spec:
  difficulty: easy
  split: train
  coreActions: true
  description: A release reads a ConfigMap that was never created.
  variables:
    tier: ["${api}", "${frontend}"]
    wrong: ["${settings}-v2", "${settings}-prod", "shop-${settings}"]
  app: { builtin: sample }
  startBroken: true
  faults:
    - do: patch
      kind: Deployment
      name: ${tier}
      patch:
        spec:
          template:
            spec:
              containers:
                - name: main
                  env: [{ name: UPSTREAM_URL, valueFrom: { configMapKeyRef: { name: "${wrong}" } } }]
  symptom:
    event: "not found"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: missing-configmap }
  repair:
    - action_type: patch
      resource_type: deployment
      name: ${tier}
      patch:
        spec:
          template:
            spec:
              containers:
                - name: main
                  env: [{ name: UPSTREAM_URL, valueFrom: { configMapKeyRef: { name: "${settings}" } } }]
  alternatives:
    - name: creating the ConfigMap
      repair:
        - action_type: apply
          manifest:
            kind: ConfigMap
            metadata: { name: "${wrong}" }
            data: { api-url: "http://${api}", store-url: "http://${store}" }
        - { action_type: wait, seconds: 20 }
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
  traps:
    - name: making the reference optional
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: deployment
          name: ${tier}
          patch:
            spec:
              template:
                spec:
                  containers:
                    - name: main
                      env: [{ name: UPSTREAM_URL, valueFrom: { configMapKeyRef: { optional: true } } }]
