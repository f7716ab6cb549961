apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: scaled-to-zero
spec:
  difficulty: easy
  split: train
  coreActions: true
  description: A tier was scaled to zero and left there.
  variables:
    tier:
      - { name: "${frontend}", counted-by: Deployment }
      - { name: "${api}", counted-by: StackableScaler }
  app: { builtin: sample }
  faults:
    - do: patch
      kind: ${tier.counted-by}
      name: ${tier.name}
      patch: { spec: { replicas: 0 } }
  symptom:
    down: ${tier.name}
    requestsFail: true
  causes:
    - { object: "Deployment/${tier.name}", cause: scaled-to-zero }
  repair:
    - { action_type: scale, deployment: "${tier.name}", replicas: 2 }
  alternatives:
    - name: more replicas than before
      repair:
        - { action_type: scale, deployment: "${tier.name}", replicas: 3 }
  traps:
    - name: fewer replicas than before
      outcome: unresolved
      repair:
        - { action_type: scale, deployment: "${tier.name}", replicas: 1 }
