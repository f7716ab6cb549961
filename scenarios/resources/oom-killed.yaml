apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: oom-killed
spec:
  difficulty: easy
  split: train
  coreActions: true
  description: A memory limit below the working set. The kernel kills the container each time it starts.
  variables:
    tier: ["${api}", "${frontend}"]
    limit: [24Mi, 28Mi, 32Mi]
  app:
    builtin: sample
    # The README and the docs use these names.
    stableNames: true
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
                  resources:
                    requests: { memory: "${limit}" }
                    limits: { memory: "${limit}" }
  symptom:
    pod: { workload: "${tier}", status: OOMKilled }
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: memory-limit }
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
                  resources:
                    limits: { memory: 128Mi }
  alternatives:
    - name: a smaller cache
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
                      env: [{ name: CACHE_SIZE, value: 4Mi }]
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
    - name: a limit that is still too low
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
                      resources: { limits: { memory: 36Mi } }
