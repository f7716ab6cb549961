apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: request-too-large
spec:
  difficulty: easy
  split: test
  coreActions: true
  description: A release requests more than any node has.
  variables:
    tier: ["${api}", "${frontend}"]
    amount: [{ memory: 4800Gi }, { memory: 12800Gi }, { cpu: 2000 }]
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
                  resources: { requests: "${amount}", limits: "${amount}" }
  symptom:
    event: "Insufficient"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: resource-request }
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
                  resources: { requests: { cpu: 20m, memory: 48Mi }, limits: { cpu: 1, memory: 128Mi } }
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
  traps:
    - name: removing the requests and limits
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
                      resources: { limits: null, requests: null }
