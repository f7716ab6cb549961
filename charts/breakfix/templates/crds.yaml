# Generated from the Rust types by `make generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: episodes.breakfix.dev
spec:
  group: breakfix.dev
  names:
    categories:
    - breakfix
    kind: Episode
    plural: episodes
    singular: episode
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scenario
      name: Scenario
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.result.outcome
      name: Outcome
      type: string
    - jsonPath: .status.result.score
      name: Score
      type: number
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One attempt at a scenario, in a namespace of its own.
        properties:
          spec:
            description: The scenario, the seed and the reset options.
            properties:
              invalidActions:
                default: error
                enum:
                - error
                - penalize
                type: string
              maxSteps:
                description: The scenario's by default.
                format: int32
                maximum: 500.0
                minimum: 1.0
                nullable: true
                type: integer
              scenario:
                maxLength: 253
                type: string
              seed:
                format: int64
                minimum: 0.0
                type: integer
              settle:
                default: true
                type: boolean
              statusSet:
                default: full
                enum:
                - full
                - symptoms
                - phases
                type: string
              timeLimit:
                description: The scenario's by default.
                maxLength: 24
                nullable: true
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
            required:
            - scenario
            - seed
            type: object
            x-kubernetes-validations:
            - message: an Episode's spec is immutable
              rule: self == oldSelf
            - message: timeLimit must be from 1s to 90m
              rule: "!has(self.timeLimit) || (duration(self.timeLimit) >= duration('1s') && duration(self.timeLimit) <= duration('90m'))"
          status:
            nullable: true
            properties:
              canary:
                description: A record that was stored before the fault, and must still be there at the end.
                nullable: true
                type: string
              conditions:
                default: []
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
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
              finishedAt:
                format: date-time
                nullable: true
                type: string
              firstPotential:
                default: 0.0
                description: Health score times the share of probes that succeed, at the start.
                format: double
                type: number
              namespace:
                description: Also the name of the episode's ServiceAccount.
                nullable: true
                type: string
              nodes:
                default: []
                description: How the nodes were before an exclusive episode.
                items:
                  properties:
                    labels:
                      additionalProperties:
                        type: string
                      type: object
                    name:
                      type: string
                    taints:
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    unschedulable:
                      type: boolean
                  required:
                  - labels
                  - name
                  - taints
                  - unschedulable
                  type: object
                type: array
              phase:
                default: Pending
                enum:
                - Pending
                - Preparing
                - Running
                - Finished
                type: string
              potential:
                default: 0.0
                description: The same after the last step.
                format: double
                type: number
              result:
                nullable: true
                properties:
                  checks:
                    items:
                      properties:
                        detail:
                          type: string
                        name:
                          type: string
                        passed:
                          type: boolean
                      required:
                      - detail
                      - name
                      - passed
                      type: object
                    type: array
                  outcome:
                    enum:
                    - resolved
                    - unresolved
                    - unsafe
                    - harness_error
                    type: string
                  reason:
                    description: Why the episode ended.
                    type: string
                  score:
                    description: From 0 to 1.
                    format: double
                    type: number
                  steps:
                    format: int32
                    type: integer
                  time_to_repair:
                    description: >-
                      Seconds from the start of the episode to the start of the hold window that
                      resolved it.
                    format: double
                    nullable: true
                    type: number
                required:
                - checks
                - outcome
                - reason
                - score
                - steps
                type: object
              rules:
                description: >-
                  The scenario as the seed resolved it, so that editing the Scenario changes no
                  episode under way.
                nullable: true
                properties:
                  exclusive:
                    type: boolean
                  faults:
                    format: int32
                    type: integer
                  hold:
                    maxLength: 24
                    pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                    type: string
                  maxSteps:
                    format: int32
                    type: integer
                  objective:
                    type: string
                  repair:
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  symptom:
                    description: Every part that is given must be in the observation.
                    properties:
                      node:
                        nullable: true
                        properties:
                          name:
                            type: string
                          status:
                            enum:
                            - Ready
                            - NotReady
                            - SchedulingDisabled
                            type: string
                        required:
                        - name
                        - status
                        type: object
                      pod:
                        nullable: true
                        properties:
                          status:
                            enum:
                            - Running
                            - Pending
                            - CrashLoopBackOff
                            - OOMKilled
                            - Terminating
                            - Succeeded
                            - Failed
                            - Unknown
                            type: string
                          workload:
                            type: string
                        required:
                        - status
                        - workload
                        type: object
                      requestsFail:
                        default: false
                        description: The round trip through the app keeps failing.
                        type: boolean
                    type: object
                  timeLimit:
                    maxLength: 24
                    pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                    type: string
                  traffic:
                    description: The requests that the prober sends for as long as an episode runs.
                    properties:
                      read:
                        description: >-
                          And must come back from a GET of the same segment, sent to the workload's own
                          pods.
                        properties:
                          path:
                            type: string
                          port:
                            format: int32
                            type: integer
                          workload:
                            type: string
                        required:
                        - path
                        - port
                        - workload
                        type: object
                      require:
                        default: []
                        description: GETs that must succeed too, for a round trip to count.
                        items:
                          properties:
                            path:
                              type: string
                            port:
                              format: int32
                              type: integer
                            service:
                              type: string
                          required:
                          - path
                          - port
                          - service
                          type: object
                        type: array
                      sample:
                        default: []
                        description: GETs that only measure other Services' error rate and latency.
                        items:
                          properties:
                            path:
                              type: string
                            port:
                              format: int32
                              type: integer
                            service:
                              type: string
                          required:
                          - path
                          - port
                          - service
                          type: object
                        type: array
                      write:
                        description: A nonce is PUT here, under a new last path segment.
                        properties:
                          path:
                            type: string
                          port:
                            format: int32
                            type: integer
                          service:
                            type: string
                        required:
                        - path
                        - port
                        - service
                        type: object
                    required:
                    - read
                    - write
                    type: object
                  workloads:
                    additionalProperties:
                      format: int32
                      type: integer
                    description: Each workload's size before the fault.
                    type: object
                required:
                - exclusive
                - faults
                - hold
                - maxSteps
                - objective
                - repair
                - symptom
                - timeLimit
                - traffic
                - workloads
                type: object
              startedAt:
                format: date-time
                nullable: true
                type: string
              steps:
                default: []
                items:
                  properties:
                    action:
                      type: string
                    at:
                      format: date-time
                      type: string
                    diagnosis:
                      description: The agent's account of what is wrong. It is kept with the step.
                      nullable: true
                      properties:
                        cause:
                          maxLength: 300
                          type: string
                        object:
                          description: As `Kind/name`.
                          maxLength: 300
                          type: string
                      required:
                      - cause
                      - object
                      type: object
                    error:
                      nullable: true
                      type: string
                    reward:
                      description: Null while the step is under way, or if the server died during it.
                      format: double
                      nullable: true
                      type: number
                  required:
                  - action
                  - at
                  type: object
                type: array
              written:
                default: false
                description: Whether any action has changed something.
                type: boolean
            type: object
        required:
        - spec
        title: Episode
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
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
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A real failure that breakfix causes, confirms and undoes.
        properties:
          spec:
            description: One fault, its target and its deadline.
            properties:
              duration:
                default: 5m
                description: How long the fault lasts.
                maxLength: 24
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
              patch:
                description: "For type `patch`: a strategic merge patch."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              target:
                properties:
                  kind:
                    enum:
                    - Deployment
                    - StatefulSet
                    - Service
                    - ConfigMap
                    - Node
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
                required:
                - kind
                - name
                type: object
              type:
                enum:
                - patch
                - node-not-ready
                - overload
                type: string
            required:
            - target
            - type
            type: object
            x-kubernetes-validations:
            - message: a Fault's spec is immutable
              rule: self == oldSelf
            - message: node-not-ready targets a Node, and no other type does
              rule: (self.type == 'node-not-ready') == (self.target.kind == 'Node')
            - message: >-
                overload needs spec.load and a Service as its target, and no other type takes a
                load
              rule: "self.type == 'overload' ? has(self.load) && self.target.kind == 'Service' : !has(self.load)"
            - message: duration must be from 1s to 2h
              rule: >-
                duration(self.duration) >= duration('1s') && duration(self.duration) <=
                duration('2h')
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
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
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
                    description: So that nothing is restored onto another object of the same name.
                    type: string
                required:
                - targetUid
                type: object
            type: object
        required:
        - spec
        title: Fault
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: nodepools.breakfix.dev
spec:
  group: breakfix.dev
  names:
    categories:
    - breakfix
    kind: NodePool
    plural: nodepools
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .status.replicas
      name: Nodes
      type: integer
    - jsonPath: .spec.minNodes
      name: Min
      type: integer
    - jsonPath: .spec.maxNodes
      name: Max
      type: integer
    - jsonPath: .status.costPerHour
      name: Cost/h
      type: number
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A group of nodes that grows for Pending pods, and shrinks when it is idle.
        properties:
          spec:
            description: Which nodes, how many, and who provides them.
            properties:
              drain:
                default:
                  deleteLocalData: false
                  ignoreDaemonSets: true
                  timeout: 2m
                properties:
                  deleteLocalData:
                    default: false
                    description: When false, a pod with an emptyDir keeps its node.
                    type: boolean
                  graceLimit:
                    description: Shortens longer grace periods.
                    maxLength: 24
                    nullable: true
                    pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                    type: string
                  ignoreDaemonSets:
                    default: true
                    description: When false, a DaemonSet's pod keeps its node.
                    type: boolean
                  timeout:
                    default: 2m
                    maxLength: 24
                    pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                    type: string
                type: object
              machineTypes:
                items:
                  properties:
                    cpu:
                      minimum: 0.0
                      pattern: ^[0-9]{1,15}(\.[0-9]{1,9})?(m|k|[MGTP]|[KMGTP]i)?$
                      x-kubernetes-int-or-string: true
                    default:
                      default: false
                      type: boolean
                    diskSize:
                      minimum: 0.0
                      nullable: true
                      pattern: ^[0-9]{1,15}(\.[0-9]{1,9})?(m|k|[MGTP]|[KMGTP]i)?$
                      x-kubernetes-int-or-string: true
                    diskType:
                      description: Passed on to the provider.
                      nullable: true
                      type: string
                    gpus:
                      default: 0
                      format: int32
                      maximum: 1000.0
                      minimum: 0.0
                      type: integer
                    memory:
                      minimum: 0.0
                      pattern: ^[0-9]{1,15}(\.[0-9]{1,9})?(m|k|[MGTP]|[KMGTP]i)?$
                      x-kubernetes-int-or-string: true
                    name:
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$
                      type: string
                    price:
                      default: 0.0
                      description: For each hour.
                      format: double
                      maximum: 1000000.0
                      minimum: 0.0
                      type: number
                  required:
                  - cpu
                  - memory
                  - name
                  type: object
                maxItems: 50
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              maxNodes:
                format: int32
                maximum: 1000.0
                minimum: 0.0
                type: integer
              maxNodesPerCycle:
                default: 2
                format: int32
                maximum: 100.0
                minimum: 1.0
                type: integer
              maxPods:
                default: 110
                description: On each node.
                format: int32
                maximum: 1000.0
                minimum: 1.0
                type: integer
              minNodes:
                default: 0
                format: int32
                maximum: 1000.0
                minimum: 0.0
                type: integer
              namePrefix:
                description: For new machines. The pool's name by default.
                maxLength: 50
                nullable: true
                pattern: ^[a-z0-9][a-z0-9-]*$
                type: string
              nodeLabels:
                additionalProperties:
                  type: string
                default: {}
                description: Put on each node that is added.
                type: object
              nodeSelector:
                additionalProperties:
                  type: string
                description: The labels of the pool's nodes. Only expendable workers count.
                maxProperties: 20
                minProperties: 1
                type: object
              podPrice:
                default: 0.0
                description: For each pod and hour.
                format: double
                maximum: 1000000.0
                minimum: 0.0
                type: number
              provider:
                enum:
                - standby
                - webhook
                type: string
              providerTimeout:
                default: 10m
                description: How long a node may take to be added or removed.
                maxLength: 24
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              replicas:
                default: 0
                description: >-
                  The size asked for by hand or through /scale. Pending pods may take the pool
                  beyond it.
                format: int32
                maximum: 1000.0
                minimum: 0.0
                type: integer
              scaleDown:
                default:
                  gpuUtilizationThreshold: 0.5
                  unneededTime: 10m
                  unreadyTime: 20m
                  utilizationThreshold: 0.5
                properties:
                  gpuUtilizationThreshold:
                    default: 0.5
                    description: Takes its place on a node with GPUs.
                    format: double
                    maximum: 1.0
                    minimum: 0.0
                    type: number
                  unneededTime:
                    default: 10m
                    maxLength: 24
                    pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                    type: string
                  unreadyTime:
                    default: 20m
                    description: Takes the place of `unneededTime` for a node that is not Ready.
                    maxLength: 24
                    pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                    type: string
                  utilizationThreshold:
                    default: 0.5
                    description: >-
                      A node may go when its pods request less than this share of its CPU and of its
                      memory.
                    format: double
                    maximum: 1.0
                    minimum: 0.0
                    type: number
                type: object
              totals:
                default:
                  cpu: {}
                  disk: {}
                  memory: {}
                description: Bounds on the sums of the nodes' machine types.
                properties:
                  cpu:
                    default: {}
                    properties:
                      max:
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]{1,15}(\.[0-9]{1,9})?(m|k|[MGTP]|[KMGTP]i)?$
                        x-kubernetes-int-or-string: true
                      min:
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]{1,15}(\.[0-9]{1,9})?(m|k|[MGTP]|[KMGTP]i)?$
                        x-kubernetes-int-or-string: true
                    type: object
                  disk:
                    default: {}
                    properties:
                      max:
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]{1,15}(\.[0-9]{1,9})?(m|k|[MGTP]|[KMGTP]i)?$
                        x-kubernetes-int-or-string: true
                      min:
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]{1,15}(\.[0-9]{1,9})?(m|k|[MGTP]|[KMGTP]i)?$
                        x-kubernetes-int-or-string: true
                    type: object
                  memory:
                    default: {}
                    properties:
                      max:
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]{1,15}(\.[0-9]{1,9})?(m|k|[MGTP]|[KMGTP]i)?$
                        x-kubernetes-int-or-string: true
                      min:
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]{1,15}(\.[0-9]{1,9})?(m|k|[MGTP]|[KMGTP]i)?$
                        x-kubernetes-int-or-string: true
                    type: object
                type: object
              webhook:
                nullable: true
                properties:
                  caBundle:
                    description: "For https: the PEM certificates to trust."
                    nullable: true
                    type: string
                  url:
                    maxLength: 2000
                    pattern: ^https?://[^\s/]+\S*$
                    type: string
                required:
                - url
                type: object
            required:
            - machineTypes
            - maxNodes
            - nodeSelector
            - provider
            type: object
            x-kubernetes-validations:
            - message: minNodes must not be above maxNodes
              rule: self.minNodes <= self.maxNodes
            - message: replicas must not be above maxNodes
              rule: self.replicas <= self.maxNodes
            - message: provider webhook needs spec.webhook, and no other takes it
              rule: (self.provider == 'webhook') == has(self.webhook)
            - message: provider and nodeSelector are immutable
              rule: self.provider == oldSelf.provider && self.nodeSelector == oldSelf.nodeSelector
            - message: exactly one machine type must be the default
              rule: >-
                size(self.machineTypes) == 1 || self.machineTypes.exists_one(machine,
                machine.default)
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
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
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
              costPerHour:
                default: 0.0
                format: double
                type: number
              named:
                default: 0
                description: How many names new machines have used.
                format: int64
                type: integer
              noGrowthBefore:
                description: After a provider's failure.
                format: date-time
                nullable: true
                type: string
              nodes:
                default: []
                items:
                  properties:
                    machineType:
                      type: string
                    name:
                      type: string
                    parked:
                      type: boolean
                    ready:
                      type: boolean
                    unneededSince:
                      description: Since when it could have gone.
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - machineType
                  - name
                  - parked
                  - ready
                  type: object
                type: array
              readyNodes:
                default: 0
                format: int32
                type: integer
              replicas:
                default: 0
                description: The nodes that are not parked.
                format: int32
                type: integer
              requested:
                default: 0
                description: >-
                  The last `spec.replicas` that was acted on. Lowering it skips the wait for
                  `unneededTime`.
                format: int32
                type: integer
              selector:
                default: ""
                type: string
              work:
                description: >-
                  What is being done. It is stored first, so that a restarted server goes on with
                  it.
                nullable: true
                properties:
                  add:
                    default: []
                    items:
                      properties:
                        machineType:
                          type: string
                        name:
                          type: string
                      required:
                      - machineType
                      - name
                      type: object
                    type: array
                  remove:
                    nullable: true
                    type: string
                  since:
                    format: date-time
                    type: string
                required:
                - since
                type: object
            type: object
        required:
        - spec
        title: NodePool
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: scenarios.breakfix.dev
spec:
  group: breakfix.dev
  names:
    categories:
    - breakfix
    kind: Scenario
    plural: scenarios
    singular: scenario
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.difficulty
      name: Difficulty
      type: string
    - jsonPath: .status.conditions[?(@.type=='Valid')].status
      name: Valid
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A failure that episodes can play.
        properties:
          spec:
            description: An app, what breaks it and what mends it.
            properties:
              app:
                description: "`builtin: sample`, or `servers` and `traffic`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              description:
                default: ""
                description: For people who choose a scenario. No episode shows it.
                type: string
              difficulty:
                enum:
                - easy
                - medium
                - hard
                type: string
              faults:
                description: Fault specs, without a duration or a namespace.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              hold:
                default: 5s
                description: How long a repair must hold.
                maxLength: 24
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              isolate:
                description: >-
                  The Deployment that gets the worker `${node}` to itself. By default the seed
                  picks one.
                nullable: true
                type: string
              maxSteps:
                default: 20
                format: int32
                maximum: 500.0
                minimum: 1.0
                type: integer
              needs:
                default: []
                description: What the cluster must have for the reference repair to work.
                items:
                  enum:
                  - metrics-api
                  type: string
                type: array
              objective:
                description: >-
                  What the agent is told. Scenarios that share the default cannot be told apart
                  by it.
                nullable: true
                type: string
              repair:
                description: The reference repair's actions.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              symptom:
                description: What must be seen before the episode starts.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              timeLimit:
                default: 30m
                maxLength: 24
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              variables:
                additionalProperties:
                  items:
                    x-kubernetes-preserve-unknown-fields: true
                  minItems: 1
                  type: array
                default: {}
                description: For each name, the values among which the seed chooses.
                type: object
            required:
            - app
            - difficulty
            - faults
            - repair
            - symptom
            type: object
            x-kubernetes-validations:
            - message: timeLimit must be from 1s to 90m
              rule: >-
                duration(self.timeLimit) >= duration('1s') && duration(self.timeLimit) <=
                duration('90m')
            - message: hold must be from 1s to 15s
              rule: duration(self.hold) >= duration('1s') && duration(self.hold) <= duration('15s')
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
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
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
              observedGeneration:
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Scenario
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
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
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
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
