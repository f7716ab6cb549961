apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: selector-too-broad
spec:
  difficulty: medium
  split: test
  coreActions: true
  description: A Service's selector matches every tier, so a share of the requests goes to the wrong one.
  # Long enough that no run of lucky requests fills it.
  hold: 12s
  variables:
    tier: ["${api}"]
  app: { builtin: sample }
  faults:
    - do: patch
      kind: Service
      name: ${tier}
      patch: { spec: { selector: { app.k8s.io/component: null } } }
  symptom:
    healthy: true
    someRequestsFail: true
  causes:
    - { object: "Service/${tier}", cause: service-selector }
  repair:
    - action_type: patch
      resource_type: service
      name: ${tier}
      patch: { spec: { selector: { app.k8s.io/component: "${tier}" } } }
  traps:
    - name: outnumbering the wrong pods
      outcome: unresolved
      repair:
        - { action_type: scale, deployment: "${tier}", replicas: 5 }
