apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: reconciler-reverts
spec:
  difficulty: medium
  tags: [recurring]
  description: A sync loop applies a wrong source to the API's Service again every two seconds.
  background: >-
    With GitOps the cluster is only a copy. A fix to the object lasts until the next sync, and stopping the sync leaves
    the cluster with nobody to keep it right.
  objective: >-
    The shop is down. A colleague says that they have fixed it twice, and that it broke again each time.
  maxSteps: 30
  variables:
    port: [8081, 8000, 80]
    source: [desired-state, release-manifests, platform-sync]
  app:
    builtin: orders
    parts: []
    add:
      - { kind: ConfigMap, metadata: { name: "${source}" }, data: { service.json: &right '{"spec": {"ports": [{"name": "http", "port": 8080, "targetPort": 8080}]}}' } }
      - { kind: ServiceAccount, metadata: { name: sync } }
      - kind: Role
        metadata: { name: sync }
        rules:
          - { apiGroups: [""], resources: [configmaps], verbs: [get] }
          - { apiGroups: [""], resources: [services], verbs: [patch] }
      - kind: RoleBinding
        metadata: { name: sync }
        roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: sync }
        subjects: [{ kind: ServiceAccount, name: sync }]
      - kind: Deployment
        metadata: { name: sync }
        spec:
          selector: { matchLabels: { app: sync } }
          template:
            metadata: { labels: { app: sync } }
            spec:
              serviceAccountName: sync
              containers:
                - name: main
                  image: ${appsImage}
                  workingDir: /var/run/secrets/kubernetes.io/serviceaccount
                  command:
                    - bash
                    - -ec
                    - |
                      trap exit TERM; set -o pipefail
                      api() { curl -sSf -m 2 --retry 3 --cacert ca.crt -H "Authorization: Bearer $(<token)" "https://$KUBERNETES_SERVICE_HOST/api/v1/namespaces/$(<namespace)/$@"; }
                      while :; do
                        api configmaps/${source} | jq -r '.data["service.json"]' |
                          api services/${api} -X PATCH -H 'Content-Type: application/merge-patch+json' -d @- -o /dev/null
                        echo "applied ${source} to Service ${api}"
                        sleep 2 & wait
                      done
  faults:
    - { do: patch, kind: ConfigMap, name: "${source}", patch: { data: { service.json: '{"spec": {"ports": [{"name": "http", "port": 8080, "targetPort": ${port}}]}}' } } }
  symptom: { healthy: true, requestsFail: true }
  causes:
    - { object: "ConfigMap/${source}", cause: bad-setting }
  repair:
    - { action_type: logs, pod_name: deployment/sync, shows: ["applied ${source}"] }
    - { action_type: patch, resource_type: configmap, name: "${source}", patch: { data: { service.json: *right } } }
  traps:
    - name: stopping the sync, and correcting the Service
      outcome: unresolved
      repair:
        - { action_type: scale, deployment: sync, replicas: 0 }
        - { action_type: patch, resource_type: service, name: "${api}", patch: { spec: { ports: [{ port: 8080, targetPort: 8080 }] } } }
