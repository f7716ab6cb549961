# Generated from the Rust types by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: machinegroups.breakfix.dev
spec:
  group: breakfix.dev
  names:
    categories:
    - breakfix
    kind: MachineGroup
    plural: machinegroups
    singular: machinegroup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workers
      name: Workers
      type: integer
    - jsonPath: .spec.controlPlanes
      name: Control-planes
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The machines of one group in breakfix-autoscaler's configuration.
        properties:
          spec:
            description: The machines that are wanted.
            properties:
              controlPlanes:
                default: 0
                description: The same for control-plane nodes.
                format: int32
                maximum: 9.0
                minimum: 0.0
                type: integer
              machines:
                additionalProperties:
                  properties:
                    machineType:
                      description: The configuration's default type by default.
                      nullable: true
                      type: string
                    maxPods:
                      format: int32
                      nullable: true
                      type: integer
                    pool:
                      description: The NodePool that asked. Its nodes are labelled expendable.
                      nullable: true
                      type: string
                  type: object
                default: {}
                description: >-
                  Those that a NodePool or cluster-autoscaler has asked for, by their Nodes'
                  names.
                maxProperties: 1000
                type: object
              named:
                default: 0
                description: How many names cluster-autoscaler's machines have used.
                format: int64
                type: integer
              workers:
                default: 0
                description: How many further workers are kept, which nothing scales.
                format: int32
                maximum: 100.0
                minimum: 0.0
                type: integer
            type: object
          status:
            nullable: true
            properties:
              machines:
                additionalProperties:
                  properties:
                    address:
                      nullable: true
                      type: string
                    attempt:
                      description: How many subnets have had no capacity.
                      format: uint16
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    controlPlane:
                      type: boolean
                    failure:
                      nullable: true
                      properties:
                        code:
                          enum:
                          - NoCapacity
                          - Throttled
                          - NeverJoined
                          - Refused
                          - Lost
                          type: string
                        message:
                          type: string
                      required:
                      - code
                      - message
                      type: object
                    instance:
                      description: An instance's id, or a host's name.
                      nullable: true
                      type: string
                    phase:
                      default: Launching
                      enum:
                      - Launching
                      - Joining
                      - Running
                      - Removing
                      - Failed
                      type: string
                    providerId:
                      nullable: true
                      type: string
                    since:
                      default: "1970-01-01T00:00:00Z"
                      description: >-
                        When it was asked for or, once it has failed, when that was. It is part of the
                        launch's client token.
                      format: date-time
                      type: string
                  type: object
                default: {}
                description: A machine is stored here before it is launched, and stays until it is gone.
                type: object
            type: object
        required:
        - spec
        title: MachineGroup
        type: object
    served: true
    storage: true
    subresources:
      status: {}
