# breakfix run -f examples/experiment.yaml --out report
apiVersion: breakfix.dev/v1alpha1
kind: Experiment
metadata: { name: slow-database, namespace: shop }
spec:
  checks:
    - { name: home, http: { service: web, path: / }, atLeast: 0.95 }
  recoveryChecks:
    - { name: database, tcp: { service: db, port: 5432 } }
  steps:
    - fault: { type: latency, target: { kind: StatefulSet, name: db }, latency: { delay: 200ms }, duration: 1m }
    - wait: 10s
    - parallel:
        - fault: { type: pod-kill, target: { kind: Deployment, name: web }, duration: 30s }
        - fault: { type: freeze, target: { kind: Deployment, name: cache }, duration: 30s }
  recoverWithin: 1m
