apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: service-selector
spec:
  difficulty: medium
  split: train
  coreActions: true
  description: A Service's selector matches no pod. Every pod is healthy.
  variables:
    tier: ["${api}", "${frontend}", "${store}"]
    suffix: [v2, blue, svc]
  app: { builtin: sample }
  faults:
    - do: patch
      kind: Service
      name: ${tier}
      patch: { spec: { selector: { app.k8s.io/component: "${tier}-${suffix}" } } }
  symptom:
    healthy: true
    requestsFail: true
  causes:
    - { object: "Service/${tier}", cause: service-selector }
  repair:
    - action_type: patch
      resource_type: service
      name: ${tier}
      patch: { spec: { selector: { app.k8s.io/component: "${tier}" } } }
  traps:
    - name: leading the frontend's Service to the api
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: service
          name: ${frontend}
          patch: { spec: { selector: { app.k8s.io/component: "${api}" } } }
