apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: node-local-service
spec:
  difficulty: medium
  split: test
  tags: [network]
  description: The API's Service routes only to pods on the caller's node, and the proxy runs on another.
  background: >-
    A local traffic policy saves a hop, and works for as long as caller and callee happen to share a node. The Service
    lists healthy endpoints all the while.
  objective: >-
    The shop answers every request with a gateway error. All its pods are ready, and every Service has endpoints.
  maxSteps: 30
  coreActions: true
  app: { builtin: orders, parts: [] }
  isolate: ${api}
  faults:
    - { do: patch, kind: Service, name: "${api}", patch: { spec: { internalTrafficPolicy: Local } } }
  symptom: { healthy: true, requestsFail: true }
  causes:
    - { object: "Service/${api}", cause: traffic-policy }
  repair:
    - { action_type: describe, resource_type: service, name: "${api}", shows: [Local] }
    - { action_type: patch, resource_type: service, name: "${api}", patch: { spec: { internalTrafficPolicy: Cluster } } }
  traps:
    - name: restarting the proxy
      outcome: unresolved
      repair:
        - { action_type: rollout_restart, deployment: "${web}" }
