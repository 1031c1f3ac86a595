# A minimal stand-in for Kubeflow's CRD. Like the real one, it prunes every field that it does not list, so nothing
# foreign can be kept in `status`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sparkapplications.sparkoperator.k8s.io
  annotations:
    api-approved.kubernetes.io: unapproved, a stand-in for tests
spec:
  group: sparkoperator.k8s.io
  scope: Namespaced
  names: {kind: SparkApplication, plural: sparkapplications, singular: sparkapplication, shortNames: [sparkapp]}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.applicationState.state}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [type, sparkVersion, mainApplicationFile, driver, executor]
              properties:
                type: &text {type: string}
                mode: *text
                image: *text
                sparkVersion: *text
                mainClass: *text
                mainApplicationFile: *text
                arguments: {type: array, items: *text}
                suspend: {type: boolean}
                batchScheduler: *text
                sparkConf: &texts {type: object, additionalProperties: *text}
                nodeSelector: *texts
                volumes: &objects
                  type: array
                  items: &object {type: object, x-kubernetes-preserve-unknown-fields: true}
                dynamicAllocation: *object
                deps: *object
                restartPolicy: *object
                hadoopConf: *texts
                imagePullPolicy: *text
                memoryOverheadFactor: *text
                driver: &pod
                  type: object
                  properties:
                    instances: {type: integer, minimum: 1}
                    cores: {type: integer, minimum: 1}
                    coreRequest: *text
                    coreLimit: *text
                    memory: *text
                    memoryOverhead: *text
                    javaOptions: *text
                    serviceAccount: *text
                    labels: *texts
                    annotations: *texts
                    nodeSelector: *texts
                    affinity: *object
                    tolerations: *objects
                    volumeMounts: *objects
                    image: *text
                    template: *object
                    sidecars: *objects
                    initContainers: *objects
                    env: *objects
                    envFrom: *objects
                    ports: *objects
                    hostAliases: *objects
                    dnsConfig: *object
                    lifecycle: *object
                    securityContext: *object
                    podSecurityContext: *object
                    priorityClassName: *text
                    schedulerName: *text
                    deleteOnTermination: {type: boolean}
                    shareProcessNamespace: {type: boolean}
                    terminationGracePeriodSeconds: {type: integer}
                executor: *pod
            status:
              type: object
              required: [driverInfo]
              properties:
                applicationState:
                  type: object
                  required: [state]
                  properties: {state: *text, errorMessage: *text}
                driverInfo:
                  type: object
                  properties: {podName: *text}
                executorState: *texts
                sparkApplicationId: *text
                submissionID: *text
                submissionAttempts: {type: integer}
                executionAttempts: {type: integer}
                lastSubmissionAttemptTime: &time {type: string, format: date-time, nullable: true}
                terminationTime: *time
