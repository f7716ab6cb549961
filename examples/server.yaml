# Most of what a Server can say. Try: breakfix render -f examples/server.yaml
name: web
image: nginx:1.27
replicas: 2
schedulingStrategy:
  resource: 100m<cpu<1,memory=128Mi,disk=1Gi
deploymentStrategy:
  rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
podMetadata:
  labels: { tier: web }
mainContainer:
  imagePullPolicy: IfNotPresent
  useBuiltInEnv: true
  env:
    VERSION: { value: 1.10 }
    POD: { valueFrom: { fieldRef: { fieldPath: metadata.name } } }
  envFrom:
    - configMapRef: settings
  ports:
    - containerPort: 80
  readinessProbe:
    handler: { path: /, port: 80 }
  livenessProbe:
    handler: { tcpSocket: 80 }
  lifecycle:
    preStop: { command: [sleep, 2] }
initContainers:
  - { name: prepare, command: [touch, /scratch/ready] }
sidecarContainers:
  - { name: tail, image: "busybox:1.37", command: [sleep, infinity], resource: { cpu: 10m, memory: 16Mi } }
volumes:
  - name: scratch
    volumeSource: { emptyDir: { sizeLimit: 64Mi } }
    mounts: [{ container: "*", path: /scratch }]
  - name: key
    volumeSource: { secret: { secretName: key } }
    mounts: [{ container: main, path: /key, readOnly: true }]
  - name: settings
    volumeSource: { configMap: { name: settings } }
  - name: labels
    volumeSource: { downwardAPI: { items: [{ path: labels, fieldRef: { fieldPath: metadata.labels } }] } }
configMaps:
  - { name: settings, data: { WORKERS: 4, DEBUG: no } }
secrets:
  - { name: key, stringData: { key: example } }
serviceAccount: {}
services:
  - ports: [{ port: 80 }, { port: 8080, targetPort: 80 }]
ingresses:
  - rules:
      - http:
          paths:
            - { path: /, pathType: Prefix, backend: { service: { name: web, port: { number: 80 } } } }
---
name: db
workloadType: StatefulSet
image: redis:7
updateStrategy: { type: OnDelete }
volumeClaims:
  - { name: data, size: 1Gi, path: /data }
services:
  - ports: [{ port: 6379 }]
scaler: {}
