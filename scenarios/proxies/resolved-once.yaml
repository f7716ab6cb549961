apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: resolved-once
spec:
  difficulty: medium
  tags: [dns]
  description: nginx looked up its backend when it started, and the backend's address has changed since.
  background: >-
    nginx looks an upstream's name up once, when it starts. Behind a headless Service that is a pod's own address, so
    nginx goes on calling a pod that has gone. A restart helps until the next time.
  objective: >-
    The shop answers every request with a gateway error, though all its pods are ready. It has happened before, after
    routine maintenance.
  maxSteps: 30
  app:
    builtin: orders
    parts: []
    patches:
      - { kind: Service, name: "${api}", patch: { spec: { clusterIP: None } } }
  trigger:
    - { do: replace, workload: "${api}" }
  symptom: { healthy: true, requestsFail: true }
  causes:
    - { object: "Deployment/${web}", cause: stale-address }
  repair:
    - { action_type: logs, pod_name: "deployment/${web}", shows: [upstream] }
    - { action_type: delete, resource_type: service, name: "${api}" }
    - action_type: apply
      manifest:
        apiVersion: v1
        kind: Service
        metadata: { name: "${api}" }
        spec: { selector: { app: "${api}" }, ports: [{ name: http, port: 8080 }] }
    - &restart { action_type: rollout_restart, deployment: "${web}" }
  alternatives:
    - name: looking the name up for each request
      repair:
        - action_type: patch
          resource_type: configmap
          name: ${web}
          patch:
            data:
              nginx.conf: |
                pid /tmp/nginx.pid;
                events {}
                http {
                  access_log off;
                  client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
                  proxy_connect_timeout 500ms;
                  resolver kube-dns.kube-system.svc.cluster.local valid=1s ipv6=off;
                  server {
                    listen 8080;
                    set $backend ${api}.${namespace}.svc.cluster.local;
                    location = /healthz { return 200; }
                    location / { proxy_pass http://$backend:8080; }
                  }
                }
        - *restart
  traps:
    - name: restarting nginx
      outcome: unresolved
      repair: [*restart]
