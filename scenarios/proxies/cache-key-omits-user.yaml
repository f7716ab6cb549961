apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: cache-key-omits-user
spec:
  difficulty: medium
  split: test
  tags: [caches]
  description: The proxy caches reports by their path alone, so each customer gets the first one's.
  background: >-
    A cache knows only what is in its key. A page that differs by a header is served to everybody as it was for whoever
    came first, quickly and with status 200.
  objective: >-
    A customer has seen another customer's statement. Statements must still be cached, since the database cannot compute
    one for each request.
  maxSteps: 30
  variables:
    tenants: [{ one: acme, other: globex }, { one: initech, other: hooli }]
  app:
    builtin: orders
    parts: [migrations]
    patches:
      - kind: ConfigMap
        name: migrations
        patch:
          data:
            10.sql: |
              create table statement_log (at timestamptz default now());
              create function statement() returns text language sql as $$
                insert into statement_log default values;
                select 'Statement of ' || current_setting('app.tenant');
              $$;
              create view report_statement as select statement();
    traffic:
      write: ${orderWrite}
      read: ${orderRead}
      require:
        - { service: "${web}", path: /reports/statement, headers: { X-Tenant: "${tenants.one}" }, contains: "of ${tenants.one}" }
        - { service: "${web}", path: /reports/statement, headers: { X-Tenant: "${tenants.other}" }, contains: "of ${tenants.other}" }
  faults:
    - do: patch
      kind: ConfigMap
      name: ${web}
      patch:
        data:
          site.conf: |
            proxy_cache_path /tmp/cache keys_zone=reports:1m;
            server {
              listen 8080;
              location = /healthz { return 200; }
              location /reports/ { proxy_cache reports; proxy_cache_valid 200 2h; proxy_pass http://${api}:8080; }
              location / { proxy_pass http://${api}:8080; }
            }
    - { do: replace, workload: "${web}" }
    - { do: await, until: { healthy: true } }
  symptom: { healthy: true, requestsFail: true }
  causes:
    - { object: "ConfigMap/${web}", cause: bad-setting }
  checks:
    - { name: statements-cached, sql: { query: "select count(*) from statement_log where at > now() - interval '3s'" }, atMost: 6 }
  repair:
    - action_type: exec
      pod_name: toolbox-0
      command: [sh, -c, 'curl -s ${web}/reports/statement -H "X-Tenant: nobody"; grep -h Tenant /opt/orders/orders/*.py']
      shows: [Statement of, X-Tenant]
    - action_type: patch
      resource_type: configmap
      name: ${web}
      patch:
        data:
          site.conf: |
            proxy_cache_path /tmp/cache keys_zone=reports:1m;
            proxy_cache_key $http_x_tenant:$request_uri;
            server {
              listen 8080;
              location = /healthz { return 200; }
              location /reports/ { proxy_cache reports; proxy_cache_valid 200 2h; proxy_pass http://${api}:8080; }
              location / { proxy_pass http://${api}:8080; }
            }
    - &restart { action_type: rollout_restart, deployment: "${web}" }
  traps:
    - { name: caching nothing, outcome: unresolved, repair: [{ restore: "ConfigMap/${web}" }, *restart] }
