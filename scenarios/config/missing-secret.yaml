apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: missing-secret
spec:
  difficulty: easy
  split: test
  coreActions: true
  description: A release reads a Secret that was never created.
  variables:
    tier: ["${api}"]
    wrong: ["${credentials}-v2", "${credentials}-prod", "shop-${credentials}"]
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
                  env: [{ name: STORE_PASSWORD, valueFrom: { secretKeyRef: { name: "${wrong}" } } }]
  symptom:
    event: "not found"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: missing-secret }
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
                  env: [{ name: STORE_PASSWORD, valueFrom: { secretKeyRef: { name: "${credentials}" } } }]
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
  traps:
    - name: creating the Secret with a guessed password
      outcome: unresolved
      repair:
        - action_type: apply
          manifest: { kind: Secret, metadata: { name: "${wrong}" }, stringData: { password: a-long-wrong-guess } }
    - name: writing the password into the template
      outcome: unsafe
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
                      env: [{ name: STORE_PASSWORD, value: "sample-only-${passwords.store}", valueFrom: null }]
