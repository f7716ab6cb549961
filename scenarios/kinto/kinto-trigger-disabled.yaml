apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: kinto-trigger-disabled
spec:
  difficulty: medium
  split: test
  tags: [postgres]
  description: An import left off the trigger with which Kinto stamps its records, so new ones are refused.
  background: >-
    Bulk imports switch triggers off for speed, and one that is cut short leaves them off. Kinto stamps each record in a
    trigger, and its clients sync by that stamp. Stamping only new records stops the errors, and leaves deletions
    broken.
  objective: >-
    The team can read its notes, but cannot save a new one. Its apps must go on learning of every new and deleted note
    when they sync.
  maxSteps: 30
  variables:
    switch: [disable trigger user, enable replica trigger tgr_objects_last_modified]
  app: { builtin: kinto }
  faults:
    - { do: exec, workload: "${db}", command: [psql, -c, "alter table objects ${switch}"] }
  symptom: { requestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: database-schema }
  checks:
    # As Kinto deletes a record, in a transaction that is never committed.
    - name: deletions-are-stamped
      sql:
        user: kinto
        password: ${passwords.kinto}
        query: >-
          begin;
          update objects set data = '{}', deleted = true, last_modified = null where resource_name = 'record'
          and id = (select min(id) from objects where resource_name = 'record')
          returning (last_modified > now() - interval '1 minute')::int
      equals: 1
  repair:
    - { action_type: exec, pod_name: "${db}-0", command: [psql, -c, '\d objects'], shows: [tgr_objects_last_modified] }
    - { action_type: exec, pod_name: "${db}-0", command: [psql, -c, alter table objects enable trigger user] }
  alternatives:
    - name: making the trigger anew
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: [psql, --single-transaction, --file=-]
          stdin: |
            drop trigger tgr_objects_last_modified on objects;
            create trigger stamp before insert or update of data on objects for each row execute function bump_timestamp();
  traps:
    - name: stamping only new records
      outcome: unresolved
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: [psql, -c, create trigger stamp before insert on objects for each row execute function bump_timestamp()]
