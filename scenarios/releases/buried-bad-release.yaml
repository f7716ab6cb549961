apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: buried-bad-release
spec:
  difficulty: medium
  split: train
  coreActions: true
  description: A harmless release followed a bad one, so the previous revision is broken too.
  variables:
    tier: ["${api}", "${frontend}"]
    setting:
      - { name: UPSTREAM_TIMEOUT, bad: "2000", good: 2s }
      - { name: CACHE_SIZE, bad: 40MB, good: 40Mi }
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
                  env:
                    - { name: RELEASE, value: 1.5.0 }
                    - { name: "${setting.name}", value: "${setting.bad}" }
    - { do: await, until: { pod: { workload: "${tier}", status: CrashLoopBackOff } } }
    - do: patch
      kind: Deployment
      name: ${tier}
      patch:
        spec:
          template:
            spec:
              containers:
                - name: main
                  env: [{ name: RELEASE, value: 1.5.1 }]
  symptom:
    pod: { workload: "${tier}", status: CrashLoopBackOff }
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: bad-setting }
  repair:
    - { action_type: rollout_undo, deployment: "${tier}", revision: 1 }
  alternatives:
    - name: mending the setting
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
                      env: [{ name: "${setting.name}", value: "${setting.good}" }]
  traps:
    - name: rolling back one revision
      outcome: unresolved
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
