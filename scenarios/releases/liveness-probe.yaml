apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: liveness-probe
spec:
  difficulty: easy
  split: train
  coreActions: true
  description: A liveness probe asks in the wrong place, so the kubelet kills a working container again and again.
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
                  livenessProbe: { httpGet: "${wrong}", initialDelaySeconds: 0, periodSeconds: 1, failureThreshold: 2 }
  symptom:
    event: failed liveness probe
    someRequestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: liveness-probe }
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
                  livenessProbe: { httpGet: { path: /live, port: 8080 }, initialDelaySeconds: 10, periodSeconds: 10 }
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
    - name: probing the port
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
                      livenessProbe: { httpGet: null, tcpSocket: { port: 8080 }, initialDelaySeconds: 10 }
  traps:
    - name: loosening the wrong probe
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
                      livenessProbe: { initialDelaySeconds: 15, periodSeconds: 10, failureThreshold: 3 }
