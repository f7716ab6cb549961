# A volume that PostgreSQL and the API share. A scenario makes its keys there, so that no file of the library holds one.
manifests:
  - kind: PersistentVolumeClaim
    metadata: { name: certs }
    spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 16Mi } } }
patches:
  - kind: StatefulSet
    name: ${db}
    patch: &mount
      spec:
        template:
          spec:
            # With the usual policy, each new pod would open the private keys to their group, which PostgreSQL refuses.
            securityContext: { fsGroupChangePolicy: OnRootMismatch }
            containers: [{ name: main, volumeMounts: [{ name: certs, mountPath: /certs }] }]
            volumes: [{ name: certs, persistentVolumeClaim: { claimName: certs } }]
  - { kind: Deployment, name: "${api}", patch: *mount }
