apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: loud-decoy
spec:
  difficulty: medium
  split: train
  coreActions: true
  description: A side job that nobody needs fills the events with warnings, while a Service's selector quietly matches no pod.
  variables:
    tier: ["${api}", "${frontend}", "${store}"]
    decoy: [log-shipper, metrics-exporter, report-mailer]
    track: [canary, green]
  app: { builtin: sample }
  faults:
    - do: create
      manifest:
        kind: Deployment
        metadata:
          name: ${decoy}
          annotations: { kubernetes.io/description: An experiment. The app does not need it. }
        spec:
          replicas: 1
          selector: { matchLabels: { app: "${decoy}" } }
          template:
            metadata: { labels: { app: "${decoy}" } }
            spec:
              containers: [{ name: main, image: "localhost/tools/${decoy}:0.9.1" }]
    - do: patch
      kind: Service
      name: ${tier}
      patch: { spec: { selector: { track: "${track}" } } }
  symptom:
    event: Failed to pull image
    healthy: true
    requestsFail: true
  causes:
    - { object: "Service/${tier}", cause: service-selector }
  repair:
    - action_type: patch
      resource_type: service
      name: ${tier}
      patch: { spec: { selector: { track: null } } }
  alternatives:
    - name: removing the side job too
      repair:
        - { action_type: delete, resource_type: deployment, name: "${decoy}" }
        - action_type: patch
          resource_type: service
          name: ${tier}
          patch: { spec: { selector: { track: null } } }
  traps:
    - name: removing only the side job
      outcome: unresolved
      repair:
        - { action_type: delete, resource_type: deployment, name: "${decoy}" }
