# A small app to practise on, for the walk-throughs in docs/. Replace IMAGE with breakfix's own image.
apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  replicas: 2
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers:
        - name: main
          image: IMAGE
          args: [sample-app, frontend]
          env:
            - { name: UPSTREAM_URL, value: "http://store" }
            - { name: CACHE_SIZE, value: 40Mi }
          ports: [{ containerPort: 8080 }]
          readinessProbe: { httpGet: { path: /ready, port: 8080 }, periodSeconds: 1, timeoutSeconds: 2 }
          resources:
            requests: { cpu: 20m, memory: 16Mi }
            limits: { memory: 128Mi }
---
apiVersion: v1
kind: Service
metadata: { name: web }
spec:
  selector: { app: web }
  ports: [{ port: 80, targetPort: 8080 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: store }
spec:
  selector: { matchLabels: { app: store } }
  template:
    metadata: { labels: { app: store } }
    spec:
      containers:
        - name: main
          image: IMAGE
          args: [sample-app, store]
          env:
            - { name: DATA_DIR, value: /data }
            - { name: STORE_PASSWORD, value: practice }
          ports: [{ containerPort: 8080 }]
          readinessProbe: { httpGet: { path: /ready, port: 8080 }, periodSeconds: 1, timeoutSeconds: 2 }
          volumeMounts: [{ name: data, mountPath: /data }]
      volumes: [{ name: data, emptyDir: {} }]
---
apiVersion: v1
kind: Service
metadata: { name: store }
spec:
  selector: { app: store }
  ports: [{ port: 80, targetPort: 8080 }]
