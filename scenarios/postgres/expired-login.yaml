apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: expired-login
spec:
  difficulty: medium
  split: test
  tags: [access]
  description: The app's password has passed its date, which only the server's log says.
  background: >-
    PostgreSQL tells a client the same for a wrong password and for an expired one. Open sessions go on working, so the
    failure comes with the next restart, long after the date.
  objective: >-
    The shop has been down since its database connections were recycled. Nobody has changed a password.
  maxSteps: 30
  variables:
    ago: [3 hours, 2 days, 9 days]
  app: { builtin: orders, parts: [] }
  faults:
    - do: exec
      workload: ${db}
      command: ${psql}
      stdin: |
        select format('alter role orders valid until %L', now() - interval '${ago}') \gexec
        select pg_terminate_backend(pid) from pg_stat_activity where usename = 'orders';
  symptom: { requestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: store-access }
  repair:
    - { action_type: logs, pod_name: "${db}-0", shows: [has an expired password] }
    - action_type: exec
      pod_name: ${db}-0
      command: ${psql}
      stdin: select format('alter role orders valid until %L', now() + interval '90 days') \gexec
  traps:
    - name: setting the password again
      outcome: unresolved
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: alter role orders password '${passwords.orders}'
