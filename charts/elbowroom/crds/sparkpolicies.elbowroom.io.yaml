# Generated from elbowroom.api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sparkpolicies.elbowroom.io
spec:
  group: elbowroom.io
  scope: Cluster
  names:
    kind: SparkPolicy
    plural: sparkpolicies
    categories:
    - elbowroom
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Mode
      type: string
      jsonPath: .spec.mode
    - name: Priority
      type: integer
      jsonPath: .spec.priority
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Says what Elbowroom may do to the Spark applications that it covers. Those that none covers are observed.
        properties:
          metadata:
            type: object
          spec:
            properties:
              mode:
                enum:
                - Observe
                - Steer
                - Enforce
                type: string
                description: Observe predicts, warns and diagnoses. Steer also steers new executor pods and moves running
                  ones. Enforce allows all that Steer does, and has no rules of its own in this version.
                default: Observe
              priority:
                description: Of the policies that cover an application, the highest wins whole. A tie goes to the first by
                  name.
                maximum: 1000000
                minimum: -1000000
                type: integer
                default: 0
              namespaceSelector:
                description: Covers applications in namespaces with these labels. Empty covers every namespace.
                properties:
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*)?$
                      type: string
                    description: Labels that must have these values.
                    maxProperties: 64
                    type: object
                  matchExpressions:
                    description: Further tests.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label.
                          maxLength: 317
                          pattern: ^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9][-A-Za-z0-9_.]*$
                          type: string
                        operator:
                          description: How it is tested.
                          enum: &id001
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*)?$
                            type: string
                          maxItems: 256
                          type: array
                      required: &id002
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations: &id003
                      - fieldPath: .values
                        message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                type: object
                default: {}
              selector:
                description: Covers applications with these labels. Empty covers every application.
                properties:
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*)?$
                      type: string
                    description: Labels that must have these values.
                    maxProperties: 64
                    type: object
                  matchExpressions:
                    description: Further tests.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label.
                          maxLength: 317
                          pattern: ^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9][-A-Za-z0-9_.]*$
                          type: string
                        operator:
                          description: How it is tested.
                          enum: *id001
                          type: string
                        values:
                          description: For In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*)?$
                            type: string
                          maxItems: 256
                          type: array
                      required: *id002
                      type: object
                      x-kubernetes-validations: *id003
                    maxItems: 64
                    type: array
                type: object
                default: {}
              placement:
                properties:
                  enabled:
                    description: In Steer and Enforce, give new executor pods a preference for nodes that are not short of
                      CPU.
                    type: boolean
                    default: true
                type: object
                description: Steering of new executor pods.
                default: {}
              moves:
                properties:
                  enabled:
                    description: In Steer and Enforce, evict an executor that is slowed by CPU contention, where that is expected
                      to pay.
                    type: boolean
                    default: true
                  maxPerAttempt:
                    description: The most evictions in one attempt of an application.
                    maximum: 10
                    minimum: 0
                    type: integer
                    default: 2
                  cooldown:
                    description: The least time between two evictions in one attempt, such as 90s or 2m.
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,3})? ?[smhdSMHD] ?)+$
                    type: string
                    default: 2m
                type: object
                description: Eviction of slowed executors.
                default: {}
              eventLogs:
                properties:
                  allowedLocations:
                    description: Prefixes under which event logs may be read, such as s3a://logs/{namespace}. `{namespace}`
                      stands for the application's namespace. With none, no log is read and no runtime is learned.
                    items:
                      maxLength: 500
                      pattern: ^(/|[A-Za-z][A-Za-z0-9]*:/)
                      type: string
                    maxItems: 64
                    type: array
                type: object
                description: Where the controller may read event logs.
                default: {}
              diagnoses:
                properties:
                  nameOtherNamespaces:
                    description: Let a diagnosis name a neighbour that is in another namespace than the application.
                    type: boolean
                    default: false
                  retention:
                    description: How long a SparkDiagnosis is kept after its attempt ends, such as 36h or 7d.
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,3})? ?[smhdSMHD] ?)+$
                    type: string
                    default: 7d
                type: object
                description: What a SparkDiagnosis may say, and how long it is kept.
                default: {}
            type: object
            description: What is covered, and what is allowed.
            default: {}
          status:
            properties:
              conditions:
                description: Ready is true once the controller has read this generation.
                items:
                  description: One aspect of the object's state.
                  properties:
                    type:
                      description: Which aspect.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in one word for programs.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    lastTransitionTime:
                      description: When the status last flipped.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The generation of the object that this is about.
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
            type: object
            description: Written by the controller.
          apiVersion:
            type: string
          kind:
            type: string
        required:
        - metadata
        type: object
    subresources:
      status: {}
