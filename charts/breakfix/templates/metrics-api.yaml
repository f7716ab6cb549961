{{- if .Values.metricsApi.enabled }}
apiVersion: v1
kind: Service
{{ include "breakfix.homeMetadata" (list $ "breakfix-metrics") }}
spec:
  selector: {{- include "breakfix.serverSelector" . | nindent 4 }}
  ports:
    - { name: https, port: 8443 }
---
# The server makes the APIService with this role as its owner, so that Kubernetes removes the two together.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-metrics") }}
rules:
  - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [breakfix-metrics], verbs: [get] }
  - { apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [create] }
  - { apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [v1beta1.metrics.k8s.io], verbs: [get, update, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "breakfix.metadata" (list $ "breakfix-metrics") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: breakfix-metrics }
subjects:
  - { kind: ServiceAccount, name: breakfix, namespace: {{ .Release.Namespace | quote }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-metrics-reader") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - { apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [get, list] }
{{- end }}
