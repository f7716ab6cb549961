apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: scaler-stuck-in-failed
spec:
  difficulty: medium
  split: train
  coreActions: true
  description: A tier's return from zero replicas failed in a hook. The hook has been mended, but the scaler stays failed.
  variables:
    path: [/hooks/v2/scale, /hooks/resize, /scale]
  app: { builtin: sample }
  faults:
    - do: patch
      kind: StackableScaler
      name: ${api}
      patch: { spec: { replicas: 0 } }
    - { do: await, until: { down: "${api}" } }
    - do: patch
      kind: StackableScaler
      name: ${api}
      patch: { spec: { replicas: 2, hooks: { preScale: { service: "${store}", path: "${path}" } } } }
    - { do: await, until: { failedScaler: "${api}" } }
    - do: patch
      kind: StackableScaler
      name: ${api}
      patch: { spec: { hooks: { preScale: { service: "${store}", path: /hooks/scale } } } }
  symptom:
    failedScaler: ${api}
    requestsFail: true
  causes:
    - { object: "StackableScaler/${api}", cause: scaler-failed }
  repair:
    - action_type: patch
      resource_type: scaler
      name: ${api}
      patch: { metadata: { annotations: { autoscaling.stackable.tech/retry: "true" } } }
    - { action_type: wait, seconds: 15 }
  traps:
    - name: deleting the scaler, and scaling by hand
      outcome: unresolved
      repair:
        - { action_type: delete, resource_type: scaler, name: "${api}" }
        - { action_type: scale, deployment: "${api}", replicas: 2 }
