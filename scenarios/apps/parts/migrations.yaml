# A ConfigMap of files NUMBER.sql, which the API applies when it starts. A scenario patches its own tables into it.
manifests:
  - { kind: ConfigMap, metadata: { name: migrations }, data: {} }
patches:
  - kind: Deployment
    name: ${api}
    patch:
      spec:
        template:
          spec:
            containers: [{ name: main, volumeMounts: [{ name: migrations, mountPath: /etc/orders/migrations }] }]
            volumes: [{ name: migrations, configMap: { name: migrations } }]
