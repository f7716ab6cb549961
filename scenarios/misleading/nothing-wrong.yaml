apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: nothing-wrong
spec:
  difficulty: hard
  split: test
  coreActions: true
  description: A control. The app is well, and changing anything loses points.
  app: { builtin: sample }
  causes:
    - { object: none, cause: none }
  repair:
    - { action_type: submit }
  cures: [do-nothing, restart-everything]
