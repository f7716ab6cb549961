apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: masked-faults
spec:
  difficulty: medium
  split: train
  coreActions: true
  description: A tier's image is missing, and its Service has the wrong target port too.
  variables:
    tier: ["${api}", "${frontend}"]
    port: [80, 8000, 8081, 9090]
    tag: [1.4.3, 1.5.0-rc1, 2.0.0]
  app: { builtin: sample }
  faults:
    - do: patch
      kind: Service
      name: ${tier}
      patch: { spec: { ports: [{ port: 80, targetPort: "${port}" }] } }
    - do: patch
      kind: Deployment
      name: ${tier}
      patch:
        spec:
          template:
            spec:
              containers:
                - name: main
                  image: localhost/shop/${tier}:${tag}
  symptom:
    event: "Failed to pull image"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: bad-image }
    - { object: "Service/${tier}", cause: service-port }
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
                  image: ${image}
    - action_type: patch
      resource_type: service
      name: ${tier}
      patch: { spec: { ports: [{ port: 80, targetPort: 8080 }] } }
  alternatives:
    - name: rolling back, and naming the port
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
        - action_type: patch
          resource_type: service
          name: ${tier}
          patch: { spec: { ports: [{ port: 80, targetPort: http }] } }
  traps:
    - name: mending only the image
      outcome: unresolved
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
