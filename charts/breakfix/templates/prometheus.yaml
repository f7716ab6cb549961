{{- if (.Values.apps).onDemand }}
# The Prometheus of the cluster that `breakfix up` makes. It starts on the node whose label says that its image is there.
{{- $name := "breakfix-prometheus" }}
apiVersion: v1
kind: ServiceAccount
{{ include "breakfix.homeMetadata" (list $ $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ $name) }}
rules:
  - { apiGroups: [""], resources: [pods], verbs: [list, watch] }
---
{{ include "breakfix.binding" (list $ $name "ClusterRole") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "breakfix.homeMetadata" (list $ $name) }}
data: {{- (.Files.Glob "prometheus/*").AsConfig | nindent 2 }}
---
apiVersion: apps/v1
kind: DaemonSet
{{ include "breakfix.homeMetadata" (list $ $name) }}
spec:
  selector: { matchLabels: { app.kubernetes.io/name: {{ $name }} } }
  template:
    metadata:
      labels: { app.kubernetes.io/name: {{ $name }} }
      annotations: { checksum/config: {{ (.Files.Glob "prometheus/*").AsConfig | sha256sum }} }
    spec:
      serviceAccountName: {{ $name }}
      nodeSelector: { breakfix.dev/apps-image: {{ splitList ":" .Values.apps.image | last | quote }} }
      tolerations: {{ toJson .Values.tolerations }}
      securityContext: { runAsNonRoot: true, runAsUser: 65532, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: prometheus
          image: {{ quote .Values.apps.image }}
          command:
            - prometheus
            - --config.file=/config/prometheus.yaml
            - --storage.tsdb.path=/data
            - --storage.tsdb.retention.time=6h
            - --query.max-samples=2000000
          readinessProbe: { httpGet: { path: /-/ready, port: 9090 }, periodSeconds: 2, timeoutSeconds: 5 }
          resources: { requests: { cpu: 50m, memory: 128Mi }, limits: { memory: 1Gi } }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: config, mountPath: /config }, { name: data, mountPath: /data }]
      volumes: [{ name: config, configMap: { name: {{ $name }} } }, { name: data, emptyDir: {} }]
---
apiVersion: v1
kind: Service
{{ include "breakfix.homeMetadata" (list $ $name) }}
spec:
  selector: { app.kubernetes.io/name: {{ $name }} }
  ports: [{ name: http, port: 9090 }]
---
# It answers for every namespace, so only the server may ask it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "breakfix.homeMetadata" (list $ $name) }}
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: {{ $name }} } }
  ingress: [{ from: [{ podSelector: { matchLabels: { app.kubernetes.io/component: server } } }] }]
{{- end }}
