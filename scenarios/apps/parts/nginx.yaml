# nginx, in front of the Service ${api} at port 8080.
manifests:
  - kind: ConfigMap
    metadata: { name: "${web}" }
    data:
      nginx.conf: |
        pid /tmp/nginx.pid;
        events {}
        http {
          access_log off;
          client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
          proxy_connect_timeout 500ms;
          proxy_read_timeout 5s;
          include /etc/web/site.conf;
        }
      site.conf: |
        server {
          listen 8080;
          location = /healthz { return 200; }
          location / { proxy_pass http://${api}:8080; }
        }
  - kind: Service
    metadata: { name: "${web}" }
    spec: { selector: { app: "${web}" }, ports: [{ name: http, port: 80, targetPort: 8080 }] }
  - kind: Deployment
    metadata: { name: "${web}" }
    spec:
      selector: { matchLabels: { app: "${web}" } }
      template:
        metadata: { labels: { app: "${web}" } }
        spec:
          containers:
            - name: main
              image: ${appsImage}
              command: [start-nginx]
              ports: [{ name: http, containerPort: 8080 }]
              readinessProbe: { httpGet: { path: /healthz, port: 8080 }, periodSeconds: 1, timeoutSeconds: 3 }
              resources: { requests: { cpu: 20m, memory: 16Mi }, limits: { memory: 64Mi } }
              volumeMounts: [{ name: config, mountPath: /etc/web }]
          volumes: [{ name: config, configMap: { name: "${web}" } }]
