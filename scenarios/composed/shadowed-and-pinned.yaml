apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: shadowed-and-pinned
spec:
  compose: [shadowed-setting, slot-pins-wal]
  split: test
  description: An overridden setting takes the shop down, while a dead slot fills the database's volume.
