apiVersion: apps/v1
kind: Deployment
{{ include "breakfix.homeMetadata" (list $ "breakfix") }}
spec:
  replicas: 1
  # A server listens only once it holds the lease, so a rolling update would wait for ever.
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- include "breakfix.serverSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "breakfix.serverSelector" . | nindent 8 }}
    spec:
      serviceAccountName: breakfix
      enableServiceLinks: false
      # Lets a reset or a step that is under way finish.
      terminationGracePeriodSeconds: 60
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: server
          image: {{ include "breakfix.image" . | quote }}
          args:
            - serve
            - {{ printf "--image=%s" (include "breakfix.image" .) | quote }}
            - --max-episodes={{ .Values.episodes.max | int }}
            - {{ printf "--retention=%v" .Values.episodes.retention | quote }}
            {{- if .Values.helper.enabled }}
            - --helper-namespace=breakfix-helpers
            {{- end }}
            {{- if .Values.metricsApi.enabled }}
            - --metrics-api=0.0.0.0:8443
            {{- end }}
            {{- if .Values.nodePools.enabled }}
            - --node-pools
            {{- end }}
            {{- if .Values.kubelet.insecureSkipTLSVerify }}
            - --kubelet-insecure-tls
            {{- end }}
          env:
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: POD_NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            - { name: NODE_NAME, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 1
            failureThreshold: 180
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
{{ include "breakfix.homeMetadata" (list $ "breakfix") }}
spec:
  selector: {{- include "breakfix.serverSelector" . | nindent 4 }}
  ports:
    - { name: http, port: 8000, targetPort: http }
