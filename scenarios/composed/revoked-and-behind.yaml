apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: revoked-and-behind
spec:
  compose: [revoked-verb, sequence-behind]
  description: A lost privilege stops every order, and hides that some would collide with imported ones.
