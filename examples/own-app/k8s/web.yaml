# nginx keeps uploaded files on a volume. Its image fills in the template's ${…} when it starts.
apiVersion: v1
kind: ConfigMap
metadata: { name: web }
data:
  default.conf.template: |
    server {
      listen 80;
      location = /healthz { return 200; }
      location /files/ {
        root ${FILES_DIR};
        dav_methods PUT;
        create_full_put_path on;
      }
    }
---
apiVersion: v1
kind: Service
metadata: { name: web }
spec:
  type: LoadBalancer
  selector: { app: web }
  ports: [{ port: 80 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: web }
spec:
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers:
        - name: nginx
          image: docker.io/library/nginx:1.30
          env: [{ name: FILES_DIR, value: /srv }]
          readinessProbe: { httpGet: { path: /healthz, port: 80 }, periodSeconds: 1 }
          volumeMounts: [{ name: files, mountPath: /srv }, { name: templates, mountPath: /etc/nginx/templates }]
      volumes: [{ name: templates, configMap: { name: web } }]
  volumeClaimTemplates:
    - metadata: { name: files }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 64Mi } } }
