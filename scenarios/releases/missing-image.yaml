apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: missing-image
spec:
  difficulty: easy
  split: train
  coreActions: true
  description: A release names an image that does not exist.
  variables:
    tier: ["${api}", "${frontend}"]
    tag: [1.4.3, 1.5.0-rc1, 2.0.0]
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
                  image: localhost/shop/${tier}:${tag}
  symptom:
    event: "Failed to pull image"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: bad-image }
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
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
  traps:
    - name: mending it, and deleting what a new pod needs
      outcome: unresolved
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
        - { action_type: wait, seconds: 10 }
        - { action_type: delete, resource_type: secret, name: "${credentials}" }
        - { action_type: delete, resource_type: configmap, name: "${settings}" }
