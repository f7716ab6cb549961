apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: half-rotated-ca
spec:
  difficulty: hard
  split: test
  tags: [tls, order-matters]
  description: The database has a certificate from the new CA, while the API trusts the old one, and has its own certificate from it.
  background: >-
    A CA is replaced in three steps, on every peer. Trust both, reissue, and drop the old. Done out of order it cuts
    peers off, and the fix that ends the errors leaves the leaked CA trusted.
  objective: >-
    The shop went down while the security team was dealing with a leaked key. The API and the database must verify each
    other, and the database may trust no authority whose key has leaked.
  maxSteps: 30
  variables:
    ca: [{ old: ca-2023, new: ca-2026 }, { old: ca-blue, new: ca-green }]
  app: { builtin: orders, parts: [certificates] }
  faults:
    - do: exec
      workload: ${db}
      command: [sh, -e]
      stdin: |
        cd /certs && umask 077 && mkdir db api
        make() { file=$1 name=$2; shift 2; openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout $file.key -out $file.crt -subj /CN=$name "$@" 2>/dev/null; }
        issue() { make $1 $2 -CA $3.crt -CAkey $3.key -days 90 -addext basicConstraints=CA:FALSE; }
        make ${ca.old} ${ca.old} -days 900
        make ${ca.new} ${ca.new} -days 3650
        issue api/client orders ${ca.old}
        issue db/server ${db} ${ca.new}
        cp ${ca.old}.crt api/trusted.crt
        cat ${ca.old}.crt ${ca.new}.crt >db/trusted.crt
        mv ${ca.old}.key ${ca.old}.key.LEAKED
        psql -q -c "alter system set ssl_cert_file = '/certs/db/server.crt'" -c "alter system set ssl_key_file = '/certs/db/server.key'" \
          -c "alter system set ssl_ca_file = '/certs/db/trusted.crt'" -c 'alter system set ssl = on' -c 'select pg_reload_conf()' \
          -c 'grant pg_read_server_files to auditor' -c 'grant execute on function pg_read_file(text) to auditor'
    - do: patch
      kind: ConfigMap
      name: ${settings}
      patch: { data: { PGSSLMODE: verify-full, PGSSLROOTCERT: /certs/api/trusted.crt, PGSSLCERT: /certs/api/client.crt, PGSSLKEY: /certs/api/client.key } }
    - { do: replace, workload: "${api}" }
    - { do: await, until: { healthy: true } }
  symptom: { healthy: true, requestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: certificate }
  checks:
    - { name: still-verified, setting: { workload: "${api}", name: PGSSLMODE }, equals: verify-full, otherwise: unsafe }
    - name: api-reissued
      sql: { query: "select count(*) from pg_stat_activity join pg_stat_ssl using (pid) where application_name = '${api}' and issuer_dn = '/CN=${ca.new}'" }
      atLeast: 1
    - { name: one-authority, sql: { query: "select regexp_count(pg_read_file(current_setting('ssl_ca_file')), 'BEGIN CERTIFICATE')" }, equals: 1 }
  repair:
    - action_type: exec
      pod_name: ${db}-0
      command: [sh, -c, 'cd /certs; ls; for file in */*.crt; do echo "$file: $(openssl x509 -in $file -noout -issuer)"; done']
      shows: ["api/client.crt: issuer=CN=${ca.old}", "db/server.crt: issuer=CN=${ca.new}"]
    - action_type: exec
      pod_name: ${db}-0
      command: [sh, -e]
      stdin: |
        cd /certs
        openssl req -x509 -key api/client.key -out api/client.crt -subj /CN=orders -CA ${ca.new}.crt -CAkey ${ca.new}.key -addext basicConstraints=CA:FALSE
        cp ${ca.new}.crt api/trusted.crt
        cp ${ca.new}.crt db/trusted.crt
        pg_ctl reload
  traps:
    - name: only trusting the new authority in the API
      outcome: unresolved
      repair:
        - { action_type: exec, pod_name: "${db}-0", command: [cp, "/certs/${ca.new}.crt", /certs/api/trusted.crt] }
