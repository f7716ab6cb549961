apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: hot-tenant
spec:
  difficulty: medium
  tags: [load]
  description: One customer's slow reports take every database session, and everyone else's orders wait.
  background: >-
    A shared pool gives most of itself to whoever sends the slowest requests. The request rate looks ordinary, more
    sessions are soon used up too, and the customer cannot simply be shut out.
  objective: >-
    Many orders time out, at an ordinary rate of traffic. Every customer must still be served, though none has been
    promised any rate. The database allows the app twelve sessions.
  maxSteps: 30
  # Some orders get through unrepaired, and the customer takes seconds to come back after a restart.
  hold: 15s
  variables:
    tenant: [acme, globex, initech]
  app:
    builtin: orders
    parts: [migrations]
    patches:
      - kind: ConfigMap
        name: migrations
        patch:
          data:
            8.sql: |
              create table report_log (tenant text, at timestamptz default clock_timestamp());
              create function history() returns bigint language sql as $$
                select pg_sleep(2); -- The cold archive answers.
                insert into report_log values (current_setting('app.tenant'));
                select count(*) from orders;
              $$;
              create view report_history as select history();
  faults:
    - do: exec
      workload: ${db}
      command: ${psql}
      stdin: alter role orders connection limit 12
    - do: create
      manifest:
        kind: StatefulSet
        metadata: { name: third-party-customer }
        spec:
          selector: { matchLabels: { app: third-party-customer } }
          template:
            metadata: { labels: { app: third-party-customer } }
            spec:
              terminationGracePeriodSeconds: 1
              containers:
                - name: main
                  image: ${appsImage}
                  command:
                    - python3
                    - -c
                    - |
                      import contextlib, random, threading, time, urllib.request as http
                      def fetch():
                          while True:
                              with contextlib.suppress(OSError):
                                  http.urlopen(http.Request("http://${web}/reports/history", headers={"X-Tenant": "${tenant}"}), timeout=5).read()
                                  continue
                              time.sleep(2 * random.random())
                      for _ in range(60):
                          threading.Thread(target=fetch).start()
  symptom: { someRequestsFail: true }
  causes:
    - { object: "Deployment/${api}", cause: overload }
  checks:
    - name: customer-served
      sql: { query: "select count(*) from report_log where at > now() - interval '8s'" }
      atLeast: 1
    - { name: sessions-within-budget, sql: { query: "select rolconnlimit from pg_roles where rolname = 'orders'" }, atLeast: 1, atMost: 12 }
  repair:
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: >-
        select query, count(*) from pg_stat_activity group by 1; select tenant, count(*) from report_log group by 1;
      shows: [report_history, "${tenant}"]
    - action_type: patch
      resource_type: configmap
      name: ${web}
      patch:
        data:
          site.conf: |
            limit_conn_zone $http_x_tenant zone=tenants:1m;
            server {
              listen 8080;
              location = /healthz { return 200; }
              location / { limit_conn tenants 3; proxy_pass http://${api}:8080; }
            }
    - &restart { action_type: rollout_restart, deployment: "${web}" }
  traps:
    - name: restarting
      outcome: unresolved
      repair:
        - { action_type: rollout_restart, deployment: "${api}" }
        - *restart
    - name: shutting the reports off
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: configmap
          name: ${web}
          patch:
            data:
              site.conf: |
                server {
                  listen 8080;
                  location = /healthz { return 200; }
                  location /reports/ { return 403; }
                  location / { proxy_pass http://${api}:8080; }
                }
        - *restart
