apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: missing-volume-claim
spec:
  difficulty: easy
  split: train
  coreActions: true
  description: A release mounts a volume claim that was never created.
  variables:
    tier: ["${api}", "${frontend}"]
    claim: [uploads, cache-data, scratch]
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
              volumes: [{ name: "${claim}", persistentVolumeClaim: { claimName: "${claim}" } }]
  symptom:
    event: "persistentvolumeclaim"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "Deployment/${tier}", cause: missing-volume-claim }
  repair:
    - action_type: patch
      resource_type: deployment
      name: ${tier}
      patch:
        spec:
          template:
            spec:
              volumes: [{ name: "${claim}", $patch: delete }]
  alternatives:
    - name: creating the claim
      repair:
        - action_type: apply
          manifest:
            kind: PersistentVolumeClaim
            metadata: { name: "${claim}" }
            spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 16Mi } } }
        - { action_type: wait, seconds: 20 }
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${tier}" }
  traps:
    - name: adding replicas
      outcome: unresolved
      repair:
        - { action_type: scale, deployment: "${tier}", replicas: 3 }
