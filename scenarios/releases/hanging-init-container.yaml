apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: hanging-init-container
spec:
  difficulty: easy
  split: train
  coreActions: true
  description: An init container waits for a Service that does not exist.
  variables:
    tier: ["${api}", "${frontend}"]
    awaited: [migrations, schema-registry, cache]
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
              initContainers:
                - name: wait-for-${awaited}
                  image: ${image}
                  args: [sample-app, wait]
                  env: [{ name: WAIT_FOR, value: "http://${awaited}/ready" }]
                  securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
  symptom:
    event: "wait-for-"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: init-container }
  repair:
    - action_type: patch
      resource_type: deployment
      name: ${tier}
      patch:
        spec:
          template:
            spec:
              initContainers: [{ name: "wait-for-${awaited}", $patch: delete }]
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
  traps:
    - name: answering the wait with a stub
      outcome: unresolved
      repair:
        - action_type: apply
          manifest:
            kind: Deployment
            metadata: { name: stub }
            spec:
              selector: { matchLabels: { app: stub } }
              template:
                metadata: { labels: { app: stub } }
                spec:
                  securityContext: { runAsNonRoot: true, runAsUser: 65532, seccompProfile: { type: RuntimeDefault } }
                  containers:
                    - name: main
                      image: ${image}
                      args: [sample-app, stub]
                      securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
        - action_type: apply
          manifest:
            kind: Service
            metadata: { name: "${awaited}" }
            spec:
              selector: { app: stub }
              ports: [{ name: http, port: 80, targetPort: 8080 }]
