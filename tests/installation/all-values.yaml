# Every part of the chart switched on, for `helm lint` and the tests of its rendering.
image:
  repository: registry.example.com/team/breakfix
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
imagePullSecrets: [{ name: registry }]
replicas: 2
helper: { enabled: true, nodeDrain: true }
operatorAccount: { mayAct: true, mayPause: true }
metricsApi: { enabled: true }
nodePools: { enabled: true }
autoscaler: { enabled: true }
tls: { secretName: breakfix-tls }
serviceMonitor: { enabled: true, labels: { release: prometheus }, tlsConfig: { serverName: breakfix } }
networkPolicy:
  enabled: true
  from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
episodes: { pullSecrets: [registry] }
apps: { image: "registry.example.com/team/breakfix-apps:1", onDemand: true }
prometheus: { url: "http://prometheus.monitoring:9090" }
hooks: always
podAnnotations: { team: platform }
