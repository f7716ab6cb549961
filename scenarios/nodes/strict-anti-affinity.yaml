apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: strict-anti-affinity
spec:
  difficulty: easy
  split: test
  coreActions: true
  description: A release will not share a domain with the rest of the app, and all nodes are in one.
  variables:
    tier: ["${api}", "${frontend}"]
    domain: [kubernetes.io/os, kubernetes.io/arch]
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
              affinity:
                podAntiAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution:
                    - topologyKey: ${domain}
                      labelSelector: { matchLabels: { app.kubernetes.io/name: shop } }
  symptom:
    event: "anti-affinity rules"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: pod-affinity }
  repair:
    - action_type: patch
      resource_type: deployment
      name: ${tier}
      patch:
        spec:
          template:
            spec:
              affinity: { podAntiAffinity: null }
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
  traps:
    - name: running one replica
      outcome: unresolved
      repair:
        - { action_type: scale, deployment: "${tier}", replicas: 1 }
