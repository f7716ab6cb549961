apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: expired-and-unpartitioned
spec:
  compose: [expired-login, missing-partition]
  split: test
  description: An expired password keeps the API out, and hides that the last partition has run out.
