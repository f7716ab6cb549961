apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: unreadable-and-poisoned
spec:
  compose: [unreadable-data-file, poison-message]
  description: An unreadable file stops new orders, while a malformed job keeps the earlier ones from being charged.
