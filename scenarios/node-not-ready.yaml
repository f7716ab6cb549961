apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: node-not-ready
spec:
  difficulty: easy
  description: A worker's kubelet is cut off from the API server, and one whole tier runs on that worker.
  app: { builtin: sample }
  faults:
    - type: node-not-ready
      target: { kind: Node, name: "${node}" }
  symptom:
    node: { name: "${node}", status: NotReady }
    requestsFail: true
  repair:
    - action_type: drain_node
      node_name: ${node}
