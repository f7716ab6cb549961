# Generated from the Rust types by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stackablescalers.autoscaling.stackable.tech
spec:
  group: autoscaling.stackable.tech
  names:
    kind: StackableScaler
    plural: stackablescalers
    singular: stackablescaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.state.state
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Owns a workload's replica count, and calls hooks before and after each change
          of it.
        properties:
          spec:
            description: The wanted count, the workload and the hooks.
            properties:
              hooks:
                nullable: true
                properties:
                  postScale:
                    description: An HTTP POST to a ClusterIP Service of the scaler's namespace.
                    nullable: true
                    properties:
                      path:
                        default: /
                        maxLength: 1000
                        pattern: ^/[A-Za-z0-9._~%/?=&-]*$
                        type: string
                      port:
                        default: 80
                        format: int32
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                      service:
                        maxLength: 63
                        pattern: ^[a-z0-9][a-z0-9-]*$
                        type: string
                      timeout:
                        default: 10m
                        description: How long the hook may take to answer that it is done.
                        maxLength: 24
                        pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                        type: string
                    required:
                    - service
                    type: object
                  preScale:
                    description: An HTTP POST to a ClusterIP Service of the scaler's namespace.
                    nullable: true
                    properties:
                      path:
                        default: /
                        maxLength: 1000
                        pattern: ^/[A-Za-z0-9._~%/?=&-]*$
                        type: string
                      port:
                        default: 80
                        format: int32
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                      service:
                        maxLength: 63
                        pattern: ^[a-z0-9][a-z0-9-]*$
                        type: string
                      timeout:
                        default: 10m
                        description: How long the hook may take to answer that it is done.
                        maxLength: 24
                        pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                        type: string
                    required:
                    - service
                    type: object
                type: object
              replicas:
                format: int32
                maximum: 65535.0
                minimum: 0.0
                type: integer
              scalingTimeout:
                default: 10m
                description: How long the workload may take to converge.
                maxLength: 24
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              targetRef:
                description: By default the StatefulSet of the scaler's name.
                nullable: true
                properties:
                  apiVersion:
                    description: May be given, as in an HPA.
                    maxLength: 7
                    nullable: true
                    pattern: ^apps/v1$
                    type: string
                  kind:
                    default: StatefulSet
                    enum:
                    - StatefulSet
                    - Deployment
                    type: string
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9][a-z0-9.-]*$
                    type: string
                required:
                - name
                type: object
            required:
            - replicas
            type: object
            x-kubernetes-validations:
            - message: targetRef is immutable
              rule: >-
                has(self.targetRef) == has(oldSelf.targetRef) && (!has(self.targetRef) ||
                self.targetRef == oldSelf.targetRef)
          status:
            nullable: true
            properties:
              conditions:
                default: []
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastTransitionTime:
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The `metadata.generation` that this status is about.
                format: int64
                nullable: true
                type: integer
              operation:
                description: Under way, or still owed after a failure.
                nullable: true
                properties:
                  applied:
                    default: false
                    description: >-
                      The workload has been seen at `to`. Any other count after that is someone
                      else's edit.
                    type: boolean
                  from:
                    format: int32
                    type: integer
                  to:
                    format: int32
                    type: integer
                required:
                - from
                - to
                type: object
              putBack:
                default: []
                description: The recent direct edits of the workload's count that were put back.
                items:
                  properties:
                    at:
                      format: date-time
                      type: string
                    generation:
                      description: The workload's generation, so that one edit is counted once.
                      format: int64
                      type: integer
                  required:
                  - at
                  - generation
                  type: object
                type: array
              replicas:
                default: 0
                description: The count that the workload is set to. It changes only on entering scaling.
                format: int32
                type: integer
              selector:
                nullable: true
                type: string
              state:
                default:
                  state: idle
                properties:
                  details:
                    nullable: true
                    properties:
                      failedIn:
                        enum:
                        - preScaling
                        - scaling
                        - postScaling
                        - null
                        nullable: true
                        type: string
                      previousReplicas:
                        description: In scaling and postScaling.
                        format: int32
                        nullable: true
                        type: integer
                      reason:
                        nullable: true
                        type: string
                    type: object
                  state:
                    enum:
                    - idle
                    - preScaling
                    - scaling
                    - postScaling
                    - failed
                    type: string
                required:
                - state
                type: object
              targetUid:
                description: The workload whose count was adopted.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: StackableScaler
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
