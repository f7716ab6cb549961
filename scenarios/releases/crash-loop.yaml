apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: crash-loop
spec:
  difficulty: easy
  split: train
  coreActions: true
  description: A release with a setting that the app rejects. It exits at each start.
  variables:
    tier: ["${api}", "${frontend}"]
    release: [1.5.0, 1.5.1, 2.0.0]
    setting:
      - { name: UPSTREAM_TIMEOUT, bad: "2000", good: 2s }
      - { name: CACHE_SIZE, bad: 40MB, good: 40Mi }
  app:
    builtin: sample
    # The README and the docs use these names.
    stableNames: true
  faults:
    - type: patch
      target: { kind: Deployment, name: "${tier}" }
      patch:
        spec:
          template:
            spec:
              containers:
                - name: main
                  env:
                    - { name: RELEASE, value: "${release}" }
                    - { name: "${setting.name}", value: "${setting.bad}" }
  symptom:
    pod: { workload: "${tier}", status: CrashLoopBackOff }
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: bad-setting }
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
                  env:
                    - { name: "${setting.name}", value: "${setting.good}" }
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
  traps:
    - name: raising the memory limit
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
                      resources: { limits: { memory: 256Mi } }
