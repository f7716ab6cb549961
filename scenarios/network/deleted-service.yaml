apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: deleted-service
spec:
  difficulty: medium
  split: train
  coreActions: false
  description: A Service was deleted. Every pod is healthy.
  variables:
    tier: ["${api}", "${frontend}", "${store}"]
  app: { builtin: sample }
  faults:
    - { do: delete, kind: Service, name: "${tier}" }
  symptom:
    healthy: true
    requestsFail: true
  causes:
    - { object: "Service/${tier}", cause: missing-service }
  repair:
    - action_type: apply
      manifest:
        kind: Service
        metadata: { name: "${tier}" }
        spec:
          selector: { app.k8s.io/component: "${tier}" }
          ports: [{ name: http, port: 80, targetPort: 8080 }]
    # The cluster's DNS remembers the old answer for up to 30 s.
    - { action_type: wait, seconds: 30 }
    - { action_type: wait, seconds: 30 }
  alternatives:
    - name: the port's name
      repair:
        - action_type: apply
          manifest:
            kind: Service
            metadata: { name: "${tier}" }
            spec:
              selector: { app.k8s.io/component: "${tier}" }
              ports: [{ name: http, port: 80, targetPort: http }]
  traps:
    - name: leaving the target port out
      outcome: unresolved
      repair:
        - action_type: apply
          manifest:
            kind: Service
            metadata: { name: "${tier}" }
            spec:
              selector: { app.k8s.io/component: "${tier}" }
              ports: [{ name: http, port: 80 }]
