# Bound to an episode's account in the episode's namespace alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-episode") }}
rules:
  {{- $write := "[get, list, watch, create, update, patch, delete]" }}
  - apiGroups: [""]
    resources: [pods, services, configmaps, secrets, persistentvolumeclaims, serviceaccounts, resourcequotas, limitranges]
    verbs: {{ $write }}
  - { apiGroups: [apps], resources: [deployments, statefulsets, replicasets], verbs: {{ $write }} }
  - { apiGroups: [apps], resources: [deployments/scale, statefulsets/scale], verbs: [get, update, patch] }
  - { apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: {{ $write }} }
  - { apiGroups: [autoscaling.stackable.tech], resources: [stackablescalers], verbs: {{ $write }} }
  - { apiGroups: [autoscaling.stackable.tech], resources: [stackablescalers/scale], verbs: [get, update, patch] }
  # What it takes to give a scaler a hook.
  - { apiGroups: [""], resources: [services/proxy], verbs: [create] }
  - { apiGroups: [metrics.k8s.io], resources: [pods], verbs: [get, list] }
  - { apiGroups: [batch], resources: [jobs, cronjobs], verbs: {{ $write }} }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: {{ $write }} }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: {{ $write }} }
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  # Read only: endpoints could aim the prober at any address, and an Ingress could claim any host.
  - { apiGroups: [""], resources: [pods/log, events, endpoints, replicationcontrollers], verbs: [get, list, watch] }
  - { apiGroups: [apps], resources: [controllerrevisions, daemonsets], verbs: [get, list, watch] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch] }
  - { apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-episode-node-reader") }}
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, list, watch] }
---
# For an episode that has the cluster to itself. The policy breakfix-episode-nodes narrows it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-episode-node-writer") }}
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch] }
