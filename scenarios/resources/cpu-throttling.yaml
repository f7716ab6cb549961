apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: cpu-throttling
spec:
  difficulty: medium
  split: train
  coreActions: true
  description: A CPU limit is so low that a tier falls behind its ordinary load.
  # A restart empties the queue, and requests succeed until it has filled again.
  hold: 12s
  variables:
    tier: ["${api}", "${frontend}"]
    limit: [40m, 45m, 50m]
  app: { builtin: sample }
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
                  resources: { limits: { cpu: "${limit}" } }
    - { do: await, until: { healthy: true } }
    - type: overload
      target: { kind: Service, name: "${tier}" }
      load: { path: "/report?cost=15ms", requestsPerSecond: 8 }
  symptom:
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: cpu-limit }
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
                  resources: { limits: { cpu: 1 } }
    - { action_type: wait, seconds: 20 }
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
        - { action_type: wait, seconds: 20 }
  traps:
    - name: removing the limit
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
                      resources: { limits: { cpu: null } }
    - name: asking the app to do less work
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
                      env: [{ name: REPORT_COST, value: 1ms }]
