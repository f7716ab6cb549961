{{- if (.Values.autoscaler).enabled }}
apiVersion: v1
kind: ServiceAccount
{{ include "breakfix.homeMetadata" (list $ "breakfix-autoscaler") }}
  annotations: {{ toJson .Values.autoscaler.accountAnnotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-autoscaler") }}
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, patch, delete] }
  - { apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get] }
  - { apiGroups: [breakfix.dev], resources: [machinegroups], verbs: [get, create, update] }
  - { apiGroups: [breakfix.dev], resources: [machinegroups/status], verbs: [patch] }
  - { apiGroups: [breakfix.dev], resources: [nodepools], verbs: [list] }
---
{{ include "breakfix.binding" (list $ "breakfix-autoscaler" "ClusterRole") }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "breakfix.homeMetadata" (list $ "breakfix-autoscaler") }}
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: breakfix-autoscaler }
  template:
    metadata:
      labels: { app.kubernetes.io/name: breakfix-autoscaler }
      # It must not remove the node that it runs on.
      annotations: { cluster-autoscaler.kubernetes.io/safe-to-evict: "false" }
    spec:
      serviceAccountName: breakfix-autoscaler
      {{- include "breakfix.pod" . | nindent 6 }}
      containers:
        - name: autoscaler
          {{- include "breakfix.container" . | nindent 10 }}
          command: [/breakfix-autoscaler, --config, /etc/breakfix-autoscaler/config]
          ports:
            - { name: grpc, containerPort: 5200 }
          volumeMounts:
            - { name: config, mountPath: /etc/breakfix-autoscaler, readOnly: true }
      volumes:
        - { name: config, secret: { secretName: {{ quote .Values.autoscaler.secretName }} } }
---
apiVersion: v1
kind: Service
{{ include "breakfix.homeMetadata" (list $ "breakfix-autoscaler") }}
spec:
  selector: { app.kubernetes.io/name: breakfix-autoscaler }
  ports:
    - { name: grpc, port: 5200, targetPort: grpc }
{{- end }}
