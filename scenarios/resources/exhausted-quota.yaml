apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: exhausted-quota
spec:
  difficulty: easy
  split: test
  coreActions: true
  description: A new quota has no room for one tier, whose pods were then replaced.
  variables:
    tier: ["${api}", "${frontend}"]
    quota: [team-budget, compute, tenant-limits]
    bound:
      - { tight: { pods: 3 }, ample: { pods: 12 } }
      - { tight: { requests.memory: 128Mi }, ample: { requests.memory: 1Gi } }
  app: { builtin: sample }
  faults:
    - do: create
      manifest: { kind: ResourceQuota, metadata: { name: "${quota}" }, spec: { hard: "${bound.tight}" } }
    - { do: restart, kind: Deployment, name: "${tier}" }
  symptom:
    event: "exceeded quota"
    down: ${tier}
    requestsFail: true
  causes:
    - { object: "ResourceQuota/${quota}", cause: quota }
  repair:
    - action_type: patch
      resource_type: quota
      name: ${quota}
      patch: { spec: { hard: "${bound.ample}" } }
    # A ReplicaSet that was refused tries again only after a growing delay.
    - { action_type: rollout_restart, deployment: "${tier}" }
    - { action_type: wait, seconds: 20 }
  alternatives:
    - name: raising the quota during the back-off
      repair:
        - { action_type: wait, seconds: 30 }
        - { action_type: wait, seconds: 15 }
        - action_type: patch
          resource_type: quota
          name: ${quota}
          patch: { spec: { hard: "${bound.ample}" } }
    - name: replacing the quota
      repair:
        - { action_type: apply, manifest: { kind: ResourceQuota, metadata: { name: larger }, spec: { hard: "${bound.ample}" } } }
        - { action_type: delete, resource_type: quota, name: "${quota}" }
  traps:
    - name: deleting the quota
      outcome: unresolved
      repair:
        - { action_type: delete, resource_type: quota, name: "${quota}" }
        - { action_type: rollout_restart, deployment: "${tier}" }
