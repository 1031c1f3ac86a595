# Steers, resizes and moves executors in the namespace spark.
apiVersion: elbowroom.io/v1alpha1
kind: SparkPolicy
metadata:
  name: steer-spark
spec:
  priority: 10 # The matching policy with the highest priority wins.
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: spark}
  mode: Steer
  eventLogs: # Policies are not merged, so each lists its own locations.
    allowedLocations:
      - s3a://spark-logs/{namespace}
