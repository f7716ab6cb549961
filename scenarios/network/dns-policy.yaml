apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: dns-policy
spec:
  difficulty: medium
  split: train
  coreActions: true
  description: A release stops using the cluster's DNS, so a tier cannot find the next. Every pod is healthy.
  variables:
    tier: ["${api}", "${frontend}"]
    resolver: [127.0.0.53, 127.0.0.11]
  app: { builtin: sample }
  faults:
    - do: patch
      kind: Deployment
      name: ${tier}
      patch:
        spec:
          template:
            spec:
              dnsPolicy: None
              dnsConfig: { nameservers: ["${resolver}"] }
    - { do: await, until: { healthy: true } }
  symptom:
    healthy: true
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: dns-policy }
  repair:
    - action_type: patch
      resource_type: deployment
      name: ${tier}
      patch:
        spec:
          template:
            spec:
              dnsPolicy: ClusterFirst
              dnsConfig: null
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
  traps:
    - name: using the node's resolver
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: deployment
          name: ${tier}
          patch:
            spec:
              template:
                spec:
                  dnsPolicy: Default
                  dnsConfig: null
