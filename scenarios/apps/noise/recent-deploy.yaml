# A rollout of the proxy, just before the trouble began.
changes:
  - do: patch
    kind: Deployment
    name: ${web}
    patch:
      metadata: { annotations: { kubernetes.io/change-cause: Log in UTC } }
      spec: { template: { spec: { containers: [{ name: main, env: [{ name: TZ, value: UTC }] }] } } }
  - { do: await, until: { healthy: true } }
