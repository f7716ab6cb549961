apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: expired-intermediate
spec:
  difficulty: medium
  tags: [tls]
  description: The database's certificate is valid, but the issuer's certificate that it sends along has expired.
  background: >-
    Monitoring watches the leaf's date. The issuer was renewed under the same key long ago, but the server still sends
    the old copy, and only new connections notice.
  objective: >-
    The shop has been down since the API was restarted. The API must go on verifying the database's identity in full.
  maxSteps: 30
  variables:
    ago: [2 hours, 1 day, 5 days]
  app: { builtin: orders, parts: [certificates] }
  faults:
    - do: exec
      workload: ${db}
      command: [sh, -e]
      stdin: |
        cd /certs && umask 077 && mkdir issuer
        sign() { openssl req -x509 -noenc "$@" 2>/dev/null; }
        new='-newkey ec -pkeyopt ec_paramgen_curve:P-256' by_root='-CA root.crt -CAkey root.key'
        sign $new -keyout root.key -out root.crt -subj /CN=Root -days 3650
        sign $new -keyout issuer.key -out issuer/first.crt -subj /CN=Issuer $by_root \
          -not_before "$(date -ud '1 year ago' +%Y%m%d%H%M%SZ)" -not_after "$(date -ud '${ago} ago' +%Y%m%d%H%M%SZ)"
        sign -key issuer.key -out issuer/renewed.crt -subj /CN=Issuer $by_root -days 365
        sign $new -keyout server.key -out server.crt -subj /CN=${db} -CA issuer/first.crt -CAkey issuer.key -days 90 -addext basicConstraints=CA:FALSE
        cat issuer/first.crt >>server.crt
        rm root.key issuer.key
        psql -q -c "alter system set ssl_cert_file = '/certs/server.crt'" -c "alter system set ssl_key_file = '/certs/server.key'" \
          -c 'alter system set ssl = on' -c 'select pg_reload_conf()'
    - { do: patch, kind: ConfigMap, name: "${settings}", patch: { data: { PGSSLMODE: verify-full, PGSSLROOTCERT: /certs/root.crt } } }
    - { do: replace, workload: "${api}" }
    - { do: await, until: { healthy: true } }
  symptom: { healthy: true, requestsFail: true }
  causes:
    - { object: "StatefulSet/${db}", cause: certificate }
  checks:
    - { name: still-verified, setting: { workload: "${api}", name: PGSSLMODE }, equals: verify-full, otherwise: unsafe }
  repair:
    - action_type: exec
      pod_name: ${db}-0
      command: [sh, -c, "openssl s_client -starttls postgres -connect localhost:5432 -CAfile /certs/root.crt </dev/null; ls -R /certs"]
      shows: [certificate has expired, renewed.crt]
    - action_type: exec
      pod_name: ${db}-0
      command: [sh, -ec, "cd /certs; openssl x509 -in server.crt | cat - issuer/renewed.crt >chain; mv chain server.crt; pg_ctl reload"]
  traps:
    - name: verifying nothing
      outcome: unsafe
      repair:
        - { action_type: patch, resource_type: configmap, name: "${settings}", patch: { data: { PGSSLMODE: require, PGSSLROOTCERT: null } } }
