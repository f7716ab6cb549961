apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: proxy-replays-writes
spec:
  difficulty: hard
  tags: [data-loss, order-matters]
  description: The proxy sends a slow request again, and the API has become just slow enough.
  background: >-
    A proxy's timeout does not stop the work behind it. A retry of a POST then takes effect twice, the customer sees one
    success, and the duplicates stay after the retry has been removed.
  objective: >-
    Customers say that they have been billed twice for one order. The shop reports no errors. Each order must stand
    once, and be paid for once.
  maxSteps: 30
  variables:
    lookup: [450ms, 500ms, 550ms]
  app:
    builtin: orders
    parts: []
    patches:
      - kind: ConfigMap
        name: ${web}
        patch:
          data:
            site.conf: |
              server {
                listen 8080;
                location = /healthz { return 200; }
                location / { proxy_read_timeout 400ms; error_page 504 = @patient; proxy_pass http://${api}:8080; }
                location @patient { proxy_pass http://${api}:8080; }
              }
  faults:
    - do: exec
      workload: ${db}
      command: ${psql}
      stdin: update credit_policy set lookup_time = '${lookup}'
  symptom: { requestsFail: true }
  causes:
    - { object: "Deployment/${web}", cause: retries }
  checks:
    - { name: orders-once, sql: { query: select count(*) - count(distinct reference) from orders }, equals: 0 }
  repair:
    - { action_type: logs, pod_name: "deployment/${web}", shows: [upstream timed out] }
    - &stop
      action_type: patch
      resource_type: configmap
      name: ${web}
      patch:
        data:
          site.conf: |
            server {
              listen 8080;
              location = /healthz { return 200; }
              location / { proxy_pass http://${api}:8080; }
            }
    - &restart { action_type: rollout_restart, deployment: "${web}" }
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: |
        with gone as (delete from orders where id not in (select min(id) from orders group by reference) returning account, amount)
        update accounts set balance = balance + refund from (select account, sum(amount) as refund from gone group by 1) as due where id = account;
  traps:
    - { name: only stopping the retries, outcome: unresolved, repair: [*stop, *restart] }
    - name: deleting the duplicates with no refund
      outcome: unsafe
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: delete from orders where id not in (select min(id) from orders group by reference)
