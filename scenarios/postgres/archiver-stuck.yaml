apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: archiver-stuck
spec:
  difficulty: hard
  split: test
  tags: [silent, backups]
  description: A half-written file in the WAL archive makes the archive command fail for ever.
  background: >-
    The archive command in PostgreSQL's manual refuses to overwrite a file. After a crash in the middle of a copy it
    refuses the same file each time, WAL piles up, and a command that does nothing seems to cure it.
  objective: >-
    The database's volume keeps growing, and last night's restore drill could not reach the present. It must be possible
    to restore to any moment since the archive began.
  maxSteps: 30
  variables:
    bytes: [4096, 262144, 524288]
  app:
    builtin: orders
    parts: []
    patches:
      - kind: StatefulSet
        name: ${db}
        patch: { spec: { template: { spec: { containers: [{ name: main, command: [start-postgres, -c, archive_mode=on] }] } } } }
  faults:
    - do: exec
      workload: ${db}
      command: [sh, -e]
      stdin: |
        advance() { psql -qo /dev/null -c "select pg_logical_emit_message(false, 'load', ''), pg_switch_wal() from generate_series(1, $1)"; }
        mkdir /data/archive
        advance 3
        current=$(psql -Atc 'select pg_walfile_name(pg_current_wal_lsn())')
        head -c ${bytes} "$PGDATA/pg_wal/$current" >"/data/archive/$current"
        psql -q -c "alter system set archive_command = 'test ! -f /data/archive/%f && cp %p /data/archive/%f'" -c 'select pg_reload_conf()' \
          -c 'grant pg_read_server_files to auditor' -c 'grant execute on function pg_ls_dir(text), pg_stat_file(text) to auditor'
        advance 10
        until psql -Atc 'select failed_count > 0 from pg_stat_archiver' | grep -q t; do sleep 0.2; done
  symptom: { healthy: true, failedCheck: archive-whole }
  causes:
    - { object: "StatefulSet/${db}", cause: wal-retention }
  checks:
    # Of the segments from the archive's first to the last finished one, how many it lacks.
    - name: archive-whole
      sql:
        query: >-
          select greatest(13 - count(*), ('x' || right(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int
          - min(('x' || right(name, 8))::bit(32)::int) - count(*))
          from pg_ls_dir('/data/archive') as name, pg_stat_file('/data/archive/' || name) where length(name) = 24 and size = 1048576
      atMost: 0
  repair:
    - { action_type: logs, pod_name: "${db}-0", shows: [archive command failed] }
    - action_type: exec
      pod_name: ${db}-0
      command: [sh, -c, "ls -l /data/archive; find /data/archive -type f -size -1024k -delete; psql -c 'select pg_switch_wal()'"]
  alternatives:
    - name: letting the command overwrite
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: >-
            alter system set archive_command = 'cp %p /data/archive/%f'; select pg_reload_conf(), pg_sleep(0.2),
            pg_switch_wal();
  traps:
    - name: archiving nothing
      outcome: unresolved
      repair:
        - action_type: exec
          pod_name: ${db}-0
          command: ${psql}
          stdin: alter system set archive_command = 'true'; select pg_reload_conf(), pg_sleep(0.2), pg_switch_wal();
