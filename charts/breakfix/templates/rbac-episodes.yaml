{{- define "breakfix.episodeRules" }}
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
  - { apiGroups: [""], resources: [pods/exec], verbs: [get, create] }
  - { apiGroups: [metrics.k8s.io], resources: [pods], verbs: [get, list] }
  - { apiGroups: [batch], resources: [jobs, cronjobs], verbs: {{ $write }} }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: {{ $write }} }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: {{ $write }} }
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  # Kubernetes lets nobody grant more than they have.
  - { apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: {{ $write }} }
  # Read only: endpoints could aim the prober at any address, and an Ingress could claim any host.
  - { apiGroups: [""], resources: [pods/log, events, endpoints, replicationcontrollers], verbs: [get, list, watch] }
  - { apiGroups: [apps], resources: [controllerrevisions, daemonsets], verbs: [get, list, watch] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch] }
  - { apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch] }
{{- end }}
# Bound to an episode's account in the episode's namespace alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-episode") }}
rules:
  {{- include "breakfix.episodeRules" $ }}
---
# Bound to the server in an episode's namespace, to deploy the app, break it and clear it away.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-episode-deployer") }}
rules:
  {{- include "breakfix.episodeRules" $ }}
  - { apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [create, patch, delete] }
  - { apiGroups: [""], resources: [resourcequotas, services, pods, events], verbs: [deletecollection] }
  - { apiGroups: [apps], resources: [deployments, statefulsets, replicasets], verbs: [deletecollection] }
  - { apiGroups: [autoscaling.stackable.tech], resources: [stackablescalers], verbs: [deletecollection] }
---
# For an episode in a team's own namespace: no Secrets, and no change that could not be put back. The policies
# breakfix-episode-guests, -scope and -secrets narrow it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-episode-guest") }}
rules:
  {{- $read := "[get, list, watch]" }}
  {{- $change := "[get, list, watch, update, patch]" }}
  - { apiGroups: [""], resources: [services, configmaps], verbs: {{ $change }} }
  - { apiGroups: [apps], resources: [deployments, statefulsets, deployments/scale, statefulsets/scale], verbs: {{ $change }} }
  - { apiGroups: [autoscaling.stackable.tech], resources: [stackablescalers, stackablescalers/scale], verbs: {{ $change }} }
  - { apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch, create, update, patch, delete] }
  - { apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete] }
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  - apiGroups: [""]
    resources: [pods/log, events, endpoints, persistentvolumeclaims, serviceaccounts, resourcequotas, limitranges]
    verbs: {{ $read }}
  - { apiGroups: [apps], resources: [replicasets, controllerrevisions, daemonsets], verbs: {{ $read }} }
  - { apiGroups: [batch], resources: [jobs, cronjobs], verbs: {{ $read }} }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: {{ $read }} }
  - { apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: {{ $read }} }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: {{ $read }} }
  - { apiGroups: [metrics.k8s.io], resources: [pods], verbs: [get, list] }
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-episode-binder") }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [breakfix-episode-deployer, breakfix-episode-guest]
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "breakfix.metadata" (list $ "breakfix-episode-binder") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: breakfix-episode-binder }
subjects:
  - { kind: ServiceAccount, name: breakfix, namespace: {{ .Release.Namespace | quote }} }
