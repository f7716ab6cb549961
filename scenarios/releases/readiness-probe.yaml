apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: readiness-probe
spec:
  difficulty: easy
  split: test
  coreActions: true
  description: A readiness probe asks in the wrong place, so no pod joins its Service.
  variables:
    tier: ["${api}", "${frontend}"]
    wrong: [{ path: /healthz }, { path: /status }, { port: 8081 }]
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
                  readinessProbe: { httpGet: "${wrong}" }
  symptom:
    event: "Readiness probe failed"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: readiness-probe }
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
                  readinessProbe: { httpGet: { path: /ready, port: 8080 } }
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
    - name: the right probe with a long first delay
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
                      readinessProbe: { httpGet: { path: /ready, port: 8080 }, initialDelaySeconds: 30 }
  traps:
    - name: a probe that is always true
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
                      readinessProbe: { httpGet: null, exec: { command: [/breakfix, --version] } }
