{{- if not .Values.episodes.allowUnisolated }}
# Shows the server whether NetworkPolicies are enforced: this pod must reach nothing, and be reached only on one port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "breakfix.homeMetadata" (list $ "breakfix-isolation-probe") }}
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: breakfix-isolation-probe } }
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 8080 }]
      from: [{ podSelector: { matchLabels: { app.kubernetes.io/component: server } } }]
---
apiVersion: apps/v1
kind: Deployment
{{ include "breakfix.homeMetadata" (list $ "breakfix-isolation-probe") }}
spec:
  selector: { matchLabels: { app.kubernetes.io/name: breakfix-isolation-probe } }
  template:
    metadata:
      labels: { app.kubernetes.io/name: breakfix-isolation-probe, app.kubernetes.io/component: isolation-probe }
    spec:
      automountServiceAccountToken: false
      {{- include "breakfix.pod" . | nindent 6 }}
      containers:
        - name: probe
          image: {{ include "breakfix.image" . | quote }}
          args: [isolation-probe, --address=$(POD_IP)]
          env: [{ name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }]
          resources: { requests: { cpu: 1m, memory: 8Mi }, limits: { memory: 64Mi } }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
{{- end }}
