#!/bin/sh
# An agent that knows only kubectl: breakfix eval --agent exec:examples/agent.sh
# KUBECONFIG reaches the episode's namespace and no other. Exiting submits.
set -eu
echo "$BREAKFIX_OBJECTIVE"
kubectl get pods

kubectl get deployments --no-headers -o custom-columns=:.metadata.name,:.status.unavailableReplicas |
  while read -r name unavailable; do
    [ "$unavailable" != "<none>" ] || continue
    if kubectl get pods -o jsonpath='{range .items[*]}{.metadata.name} {..terminated.reason}{"\n"}{end}' |
      grep -q "^$name-.* OOMKilled"; then
      kubectl set resources "deployment/$name" --limits=memory=256Mi
    else
      kubectl rollout undo "deployment/$name"
    fi
    kubectl rollout status "deployment/$name" --timeout=60s
  done
