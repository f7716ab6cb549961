# A team's own manifests, with stock images. Prove it with: breakfix scenarios validate -f examples/own-app/scenario.yaml
apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: half-done-maintenance
spec:
  difficulty: medium
  objective: Uploads fail since last night's maintenance. Put everything back into service.
  app:
    passwords: [db]
    manifests:
      - from: k8s
      - { kind: Secret, metadata: { name: db }, stringData: { password: "${passwords.db}" } }
    pods:
      web: { user: 101, writable: [/var/cache/nginx, /run, /etc/nginx/conf.d] }
      cache: { user: 999, writable: [/data] }
      db: { user: 999 }
    startTime: 2m
    traffic:
      write: { service: web, method: PUT, path: "/files/{key}.txt", body: "{value}" }
      read: { workload: web, port: 80, path: "/files/{key}.txt" }
  faults:
    - do: exec
      workload: db
      command: [psql, -U, postgres, -c, alter database postgres set default_transaction_read_only = on]
    - do: patch
      kind: ConfigMap
      name: web
      patch:
        data:
          default.conf.template: "server { listen 80; location = /healthz { return 200; } root /srv; }"
    - { do: replace, workload: web }
    - { do: await, until: { healthy: true } }
  symptom: { requestsFail: true }
  causes:
    - { object: ConfigMap/web, cause: bad-setting }
    - { object: StatefulSet/db, cause: database-setting }
  checks:
    - name: db-takes-writes
      sql: { service: db, user: postgres, password: "${passwords.db}", query: show transaction_read_only }
      equals: "off"
      rule: The database must take writes.
    - name: cache-answers
      redis: { service: cache, command: [PING] }
      equals: PONG
  repair:
    - action_type: exec
      pod_name: db-0
      command: [psql, -U, postgres, -d, template1, -c, alter database postgres reset all]
    - restore: ConfigMap/web
    - { action_type: rollout_restart, deployment: web }
