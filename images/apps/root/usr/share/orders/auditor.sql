-- A login that may read everything and change nothing.
create role auditor login in role pg_read_all_data, pg_monitor;
grant execute on function pg_hba_file_rules() to auditor;
alter role auditor set lock_timeout = '2s';
