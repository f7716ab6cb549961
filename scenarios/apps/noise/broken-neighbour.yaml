# Another team's Deployment, whose image does not exist.
manifests:
  - kind: Deployment
    metadata: { name: third-party-recommendations }
    spec:
      selector: { matchLabels: { app: third-party-recommendations } }
      template:
        metadata: { labels: { app: third-party-recommendations } }
        spec: { containers: [{ name: main, image: "localhost/recommendations:2.4.0" }] }
