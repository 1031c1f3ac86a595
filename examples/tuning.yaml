# Tunes the jobs in the namespace spark that opt in, and fills in defaults. Enforce also steers, resizes and moves executors.
apiVersion: elbowroom.io/v1alpha1
kind: SparkPolicy
metadata:
  name: tuning
spec:
  priority: 20 # The matching policy with the highest priority wins.
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: spark}
  mode: Enforce
  tuning:
    apply: true # Only for applications with elbowroom.io/tune: "true".
    bounds:
      maxTotalCores: 200
      memory: {min: 1g, max: 16g}
  # For every application that leaves these unset. Take the values from `elbowroom advise`.
  # defaults: {executors: 2, cores: 3, memory: 1g}
  eventLogs: # Policies are not merged, so each lists its own locations.
    allowedLocations:
      - s3a://spark-logs/{namespace}
