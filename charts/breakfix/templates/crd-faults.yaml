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
