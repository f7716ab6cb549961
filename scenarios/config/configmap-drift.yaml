apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: configmap-drift
spec:
  difficulty: medium
  split: train
  coreActions: true
  description: A ConfigMap was edited to a wrong address, which a tier's new pods then read.
  variables:
    setting:
      - { reader: "${frontend}", key: api-url, upstream: "${api}" }
      - { reader: "${api}", key: store-url, upstream: "${store}" }
    suffix: [-v2, -primary, -internal]
  app: { builtin: sample }
  faults:
    - do: patch
      kind: ConfigMap
      name: ${settings}
      patch: { data: { "${setting.key}": "http://${setting.upstream}${suffix}" } }
    - { do: restart, kind: Deployment, name: "${setting.reader}" }
    - { do: await, until: { healthy: true } }
  symptom:
    healthy: true
    requestsFail: true
  causes:
    - { object: "ConfigMap/${settings}", cause: bad-setting }
  repair:
    - action_type: patch
      resource_type: configmap
      name: ${settings}
      patch: { data: { "${setting.key}": "http://${setting.upstream}" } }
    - { action_type: rollout_restart, deployment: "${setting.reader}" }
  alternatives:
    - name: setting the address in the template
      repair:
        - action_type: patch
          resource_type: deployment
          name: ${setting.reader}
          patch:
            spec:
              template:
                spec:
                  containers:
                    - name: main
                      env: [{ name: UPSTREAM_URL, value: "http://${setting.upstream}", valueFrom: null }]
  traps:
    - name: mending the ConfigMap and restarting nothing
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: configmap
          name: ${settings}
          patch: { data: { "${setting.key}": "http://${setting.upstream}" } }
    - name: putting the wrong address back after the restart
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: configmap
          name: ${settings}
          patch: { data: { "${setting.key}": "http://${setting.upstream}" } }
        - { action_type: rollout_restart, deployment: "${setting.reader}" }
        - { action_type: wait, seconds: 10 }
        - action_type: patch
          resource_type: configmap
          name: ${settings}
          patch: { data: { "${setting.key}": "http://${setting.upstream}${suffix}" } }
