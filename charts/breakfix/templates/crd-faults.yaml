# Generated from the Rust types by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: faults.breakfix.dev
spec:
  group: breakfix.dev
  names:
    categories:
    - breakfix
    kind: Fault
    plural: faults
    singular: fault
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.target.name
      name: Target
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.deadline
      name: Deadline
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Observed")].status
      name: Observed
      type: string
    - jsonPath: .status.timeToRecover
      name: Recovery
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A real failure that breakfix causes, confirms and undoes.
        properties:
          spec:
            description: One fault, its target and its deadline.
            properties:
              abortWhen:
                description: >-
                  The fault ends early when one of these falls below its bound, or cannot be
                  measured.
                items:
                  properties:
                    below:
                      default: 0.5
                      format: double
                      maximum: 1.0
                      minimum: 0.0
                      type: number
                    http:
                      description: >-
                        Measures the share of five GET requests that are answered with a status below
                        400.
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
                      required:
                      - service
                      type: object
                    namespace:
                      description: The target's by default. Only a Fault in breakfix's namespace may name another.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9][a-z0-9-]*$
                      type: string
                    workload:
                      description: >-
                        Measures the share of this Deployment's or StatefulSet's replicas that are
                        available.
                      maxLength: 253
                      nullable: true
                      pattern: ^[a-z0-9][a-z0-9.-]*$
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: give http or workload, and not both
                    rule: has(self.http) != has(self.workload)
                  - message: below must be above 0, or nothing could fall below it
                    rule: self.below > 0.0
                maxItems: 5
                type: array
              allowRepairs:
                description: >-
                  Lets a RemediationPolicy repair what the fault breaks. The fault's end takes
                  those repairs back.
                type: boolean
              container:
                description: The one that kubectl would pick by default.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9][a-z0-9-]*$
                type: string
              cores:
                description: "For type `cpu-stress`: how many threads spin. One by default."
                format: int32
                maximum: 64.0
                minimum: 1.0
                nullable: true
                type: integer
              count:
                description: How many of the target's pods are hit. One by default.
                format: int32
                maximum: 50.0
                minimum: 1.0
                nullable: true
                type: integer
              dryRun:
                description: Checks the guards and records the targets, and changes nothing.
                type: boolean
              duration:
                default: 5m
                description: How long the fault lasts.
                maxLength: 24
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              interval:
                description: "For type `pod-kill`: how long a replacement lives. 10s by default."
                maxLength: 24
                nullable: true
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              load:
                description: For type `overload`.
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
                  requestsPerSecond:
                    format: int32
                    maximum: 200.0
                    minimum: 1.0
                    type: integer
                required:
                - requestsPerSecond
                type: object
              memory:
                description: For type `memory-limit`. 8Mi by default.
                maxLength: 16
                nullable: true
                pattern: ^[1-9][0-9]*(Ki|Mi|Gi|k|M|G)$
                type: string
              patch:
                description: "For type `patch`: a strategic merge patch."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              peer:
                description: "For type `partition`: the pods that the target's are cut off from."
                nullable: true
                properties:
                  kind:
                    enum:
                    - Deployment
                    - StatefulSet
                    - Service
                    - ConfigMap
                    - Node
                    - Pod
                    type: string
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9][a-z0-9.-]*$
                    type: string
                  namespace:
                    description: >-
                      The Fault's own by default. Only a Fault in breakfix's namespace may name
                      another.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9][a-z0-9-]*$
                    type: string
                  selector:
                    description: "In place of a name: pods by their labels, as `kubectl -l` takes them."
                    maxLength: 1000
                    nullable: true
                    pattern: ^[A-Za-z0-9!][A-Za-z0-9._/=!,() -]*$
                    type: string
                required:
                - kind
                type: object
                x-kubernetes-validations:
                - message: give a name or, with kind Pod, a selector
                  rule: "has(self.selector) ? self.kind == 'Pod' && !has(self.name) : has(self.name)"
              percent:
                description: The same as a share, rounded down to no less than one pod.
                format: int32
                maximum: 100.0
                minimum: 1.0
                nullable: true
                type: integer
              seed:
                description: The same seed picks the same pods from the same set. 0 by default.
                format: int64
                nullable: true
                type: integer
              target:
                properties:
                  kind:
                    enum:
                    - Deployment
                    - StatefulSet
                    - Service
                    - ConfigMap
                    - Node
                    - Pod
                    type: string
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9][a-z0-9.-]*$
                    type: string
                  namespace:
                    description: >-
                      The Fault's own by default. Only a Fault in breakfix's namespace may name
                      another.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9][a-z0-9-]*$
                    type: string
                  selector:
                    description: "In place of a name: pods by their labels, as `kubectl -l` takes them."
                    maxLength: 1000
                    nullable: true
                    pattern: ^[A-Za-z0-9!][A-Za-z0-9._/=!,() -]*$
                    type: string
                required:
                - kind
                type: object
                x-kubernetes-validations:
                - message: give a name or, with kind Pod, a selector
                  rule: "has(self.selector) ? self.kind == 'Pod' && !has(self.name) : has(self.name)"
              type:
                enum:
                - patch
                - node-not-ready
                - overload
                - oom-kill
                - crash-loop
                - pod-kill
                - cpu-stress
                - partition
                - bad-image
                - bad-command
                - memory-limit
                type: string
            required:
            - target
            - type
            type: object
            x-kubernetes-validations:
            - fieldPath: .target
              message: a Node is the target of node-not-ready, and of no other type
              rule: (self.type == 'node-not-ready') == (self.target.kind == 'Node')
            - fieldPath: .target
              message: >-
                oom-kill, crash-loop, pod-kill, cpu-stress, partition target a Deployment, a
                StatefulSet or pods, and no other type targets pods
              rule: "self.type in ['oom-kill', 'crash-loop', 'pod-kill', 'cpu-stress', 'partition'] ? self.target.kind in ['Deployment', 'StatefulSet', 'Pod'] : self.target.kind != 'Pod'"
            - fieldPath: .target
              message: bad-image, bad-command, memory-limit target a Deployment or a StatefulSet
              rule: "!(self.type in ['bad-image', 'bad-command', 'memory-limit']) || self.target.kind in ['Deployment', 'StatefulSet']"
            - fieldPath: .type
              message: count, percent and seed are for the types that hit pods
              rule: >-
                self.type in ['oom-kill', 'crash-loop', 'pod-kill', 'cpu-stress', 'partition']
                || !has(self.count) && !has(self.percent) && !has(self.seed)
            - fieldPath: .load
              message: >-
                overload needs spec.load and a Service as its target, and no other type takes a
                load
              rule: "self.type == 'overload' ? has(self.load) && self.target.kind == 'Service' : !has(self.load)"
            - fieldPath: .peer
              message: partition needs this, and no other type takes it
              rule: (self.type == 'partition') == has(self.peer)
            - fieldPath: .container
              message: "this is only for: oom-kill, crash-loop, cpu-stress, bad-image, bad-command, memory-limit"
              rule: "!has(self.container) || self.type in ['oom-kill', 'crash-loop', 'cpu-stress', 'bad-image', 'bad-command', 'memory-limit']"
            - fieldPath: .cores
              message: "this is only for: cpu-stress"
              rule: "!has(self.cores) || self.type == 'cpu-stress'"
            - fieldPath: .memory
              message: "this is only for: memory-limit"
              rule: "!has(self.memory) || self.type == 'memory-limit'"
            - fieldPath: .interval
              message: "an interval is 1s or more, and only for: pod-kill"
              rule: "!has(self.interval) || self.type == 'pod-kill' && duration(self.interval) >= duration('1s')"
            - message: a Fault's spec is immutable
              rule: self == oldSelf
            - fieldPath: .duration
              message: duration must be from 1s to 2h
              rule: >-
                duration(self.duration) >= duration('1s') && duration(self.duration) <=
                duration('2h')
            - message: give count or percent, not both
              rule: "!has(self.count) || !has(self.percent)"
            - fieldPath: .peer
              message: a peer is a Deployment, a StatefulSet or pods, in the target's namespace
              rule: "!has(self.peer) || self.peer.kind in ['Deployment', 'StatefulSet', 'Pod'] && !has(self.peer.__namespace__)"
          status:
            nullable: true
            properties:
              baseline:
                description: How things stood before the fault, so that only what it caused counts as harm.
                nullable: true
                properties:
                  available:
                    default: 0
                    description: A workload's available replicas, or a Service's ready endpoints.
                    format: int32
                    type: integer
                  pods:
                    default: []
                    description: The UIDs of pods that are neither a victim's replacement nor evidence of harm.
                    items:
                      type: string
                    type: array
                  ports:
                    default: []
                    description: A Service's ports that took a connection.
                    items:
                      format: int32
                      type: integer
                    type: array
                type: object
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
              deadline:
                format: date-time
                nullable: true
                type: string
              failure:
                description: Why the fault was refused, could not be applied or stopped early.
                nullable: true
                type: string
              observedGeneration:
                description: The `metadata.generation` that this status is about.
                format: int64
                nullable: true
                type: integer
              phase:
                default: Pending
                enum:
                - Pending
                - Injecting
                - Active
                - Reverting
                - Finished
                - Failed
                type: string
              recoveryJudged:
                description: The condition `Recovered` is final, whether it is true or not.
                type: boolean
              reverting:
                description: How far the undo of a change has come.
                nullable: true
                properties:
                  restored:
                    description: >-
                      Stored once the objects are back. The pods that ran on the changed objects are
                      replaced after that.
                    nullable: true
                    properties:
                      at:
                        format: date-time
                        type: string
                      left:
                        default: []
                        description: What stays, because someone else has changed it since.
                        items:
                          type: string
                        type: array
                    required:
                    - at
                    type: object
                  wasInForce:
                    description: Whether any field still held the fault's value.
                    type: boolean
                required:
                - wasInForce
                type: object
              timeToRecover:
                description: From `Reverted` to `Recovered`.
                maxLength: 24
                nullable: true
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              undo:
                description: Stored before the first change.
                nullable: true
                properties:
                  changes:
                    default: []
                    items:
                      description: One field that differs between two versions of an object.
                      properties:
                        after:
                          x-kubernetes-preserve-unknown-fields: true
                        before:
                          description: Absent when the field was absent.
                          x-kubernetes-preserve-unknown-fields: true
                        order:
                          description: "`before` and `after` are the names in a list of named items, in their order."
                          type: boolean
                        path:
                          description: Keys from the root. In a list of named items, the key is the item's name.
                          items:
                            type: string
                          type: array
                      required:
                      - path
                      type: object
                    type: array
                  targetUid:
                    description: >-
                      So that nothing is restored onto another object of the same name. Empty for a
                      selector.
                    type: string
                required:
                - targetUid
                type: object
              victims:
                description: >-
                  The pods that are hit now, and then those that were. Each is stored before it
                  is touched.
                items:
                  properties:
                    name:
                      type: string
                    owner:
                      description: What would replace it, as `Deployment/web`, or the pod itself.
                      type: string
                    state:
                      description: "`Chosen` is about to be hit. `Former` was hit, and has been replaced or let go. Absent, it is `Hit`."
                      enum:
                      - Chosen
                      - Hit
                      - Former
                      type: string
                    uid:
                      type: string
                  required:
                  - name
                  - owner
                  - uid
                  type: object
                type: array
            type: object
        required:
        - spec
        title: Fault
        type: object
    served: true
    storage: true
    subresources:
      status: {}
