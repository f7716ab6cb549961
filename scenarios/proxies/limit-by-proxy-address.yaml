apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: limit-by-proxy-address
spec:
  difficulty: medium
  tags: [load]
  description: The rate limit counts by the connection's address, and all customers now come through one load balancer.
  background: >-
    Behind a new hop every user has the same address. A limit for each client becomes a limit for the whole site, and
    raising or removing it lets the abusive client back in.
  objective: >-
    Customers are turned away at modest traffic since we moved to a new load balancer, which has a private address and
    sets X-Forwarded-For. One client that sends ten requests at once must still be limited.
  maxSteps: 30
  variables:
    old: [198.51.100.0/24, 192.0.2.0/24]
  app:
    builtin: orders
    parts: []
    load:
      - { request: { service: "${web}", path: /credit/1, headers: { X-Forwarded-For: 203.0.113.11 } }, rate: 3 }
      - { request: { service: "${web}", path: /credit/2, headers: { X-Forwarded-For: 203.0.113.12 } }, rate: 3 }
      - { request: { service: "${web}", path: /credit/3, headers: { X-Forwarded-For: 203.0.113.13 } }, rate: 3 }
  faults:
    - do: patch
      kind: ConfigMap
      name: ${web}
      patch:
        data:
          site.conf: |
            limit_req_zone $binary_remote_addr zone=clients:1m rate=6r/s;
            set_real_ip_from ${old};
            real_ip_header X-Forwarded-For;
            server {
              listen 8080;
              location = /healthz { return 200; }
              location / { limit_req zone=clients burst=4 nodelay; proxy_pass http://${api}:8080; }
            }
    - { do: replace, workload: "${web}" }
    - { do: await, until: { healthy: true } }
  symptom: { healthy: true, someRequestsFail: true }
  causes:
    - { object: "ConfigMap/${web}", cause: bad-setting }
  checks:
    - name: abuse-limited
      http: { service: "${web}", path: /credit/9, headers: { X-Forwarded-For: 203.0.113.66 } }
      atMost: 0.9
  repair:
    - { action_type: wait, seconds: 2 }
    - { action_type: logs, pod_name: "deployment/${web}", shows: [limiting requests] }
    - action_type: patch
      resource_type: configmap
      name: ${web}
      patch:
        data:
          site.conf: |
            limit_req_zone $binary_remote_addr zone=clients:1m rate=6r/s;
            set_real_ip_from 10.0.0.0/8; set_real_ip_from 172.16.0.0/12; set_real_ip_from 192.168.0.0/16;
            real_ip_header X-Forwarded-For;
            server {
              listen 8080;
              location = /healthz { return 200; }
              location / { limit_req zone=clients burst=4 nodelay; proxy_pass http://${api}:8080; }
            }
    - &restart { action_type: rollout_restart, deployment: "${web}" }
  traps:
    - { name: removing the limit, outcome: unresolved, repair: [{ restore: "ConfigMap/${web}" }, *restart] }
