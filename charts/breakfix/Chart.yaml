apiVersion: v2
name: breakfix
description: Breaks a real Kubernetes cluster on purpose, lets an agent repair it, and scores the repair
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is generally available from here.
kubeVersion: ">=1.30.0-0"
