apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: job-never-ends
spec:
  difficulty: hard
  tags: [silent, recurring]
  description: A sidecar keeps each run of a CronJob alive, so the next run is never started.
  background: >-
    A Job ends when all its containers have. A sidecar that runs for ever holds the first run open, and with
    concurrencyPolicy Forbid the later ones are skipped without a word.
  objective: >-
    The bank has had no daily statement from us since the day before yesterday. Each run must deliver its statement, and
    then end.
  maxSteps: 30
  variables:
    job: [statement, bank-report, daily-close]
  app:
    builtin: orders
    parts: [migrations]
    patches:
      - kind: ConfigMap
        name: migrations
        patch:
          data:
            12.sql: |
              create table statement_runs (id serial primary key, began timestamptz default now());
              create table deliveries (run integer primary key, synced timestamptz default now());
  faults:
    - do: create
      manifest:
        kind: CronJob
        metadata: { name: "${job}" }
        spec:
          schedule: 30 2 * * *
          concurrencyPolicy: Forbid
          jobTemplate:
            spec: &run
              template:
                spec:
                  restartPolicy: Never
                  volumes: [{ name: out, emptyDir: {} }]
                  containers:
                    - name: main
                      <<: &container
                        image: ${appsImage}
                        env: ${clientEnv}
                        securityContext: ${restrictedContainer}
                        volumeMounts: [{ name: out, mountPath: /out }]
                      command: [sh, -c, "psql -Atqc 'insert into statement_runs default values returning id' >/out/run"]
                    - &uploader
                      name: uploader
                      <<: *container
                      command:
                        - sh
                        - -c
                        - |
                          sync() { [ -s /out/run ] && psql -qc "insert into deliveries values ($(cat /out/run)) on conflict (run) do update set synced = now()"; }
                          trap 'sync; exit 0' TERM
                          while :; do sync; sleep 1 & wait; done
    - { do: create, manifest: { kind: Job, metadata: { name: "${job}-29301150" }, spec: *run } }
    - do: exec
      workload: ${db}
      command: [sh, -e]
      stdin: |
        until psql -Atc 'table deliveries' | grep -q .; do sleep 0.3; done
        psql -qc "update statement_runs set began = began - interval '2 days'"
  symptom: { healthy: true, failedCheck: runs-end }
  recurring: ${job}
  recurringMustRun: true
  causes:
    - { object: "CronJob/${job}", cause: unfinished-job }
  checks:
    - { name: statement-made, afterRecurring: true, sql: { query: select count(*) from deliveries }, atLeast: 2 }
    - name: runs-end
      sql: { query: "select count(*) from statement_runs join deliveries on run = id where synced > now() - interval '4s' and synced > began + interval '1 minute'" }
      equals: 0
    - { name: runs-deliver, sql: { query: select count(*) from statement_runs where id not in (select run from deliveries) }, equals: 0 }
  repair:
    - { action_type: describe, resource_type: cronjob, name: "${job}", shows: [Forbid, sleep 1] }
    - action_type: patch
      resource_type: cronjob
      name: ${job}
      patch:
        spec:
          jobTemplate:
            spec:
              template:
                spec:
                  containers: &without [{ name: uploader, $patch: delete }]
                  initContainers: [{ <<: *uploader, restartPolicy: Always }]
    - &clear { action_type: delete, resource_type: job, name: "${job}-29301150" }
  traps:
    - name: removing the sidecar
      outcome: unresolved
      repair:
        - { action_type: patch, resource_type: cronjob, name: "${job}", patch: { spec: { jobTemplate: { spec: { template: { spec: { containers: *without } } } } } } }
        - *clear
