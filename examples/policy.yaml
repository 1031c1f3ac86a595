apiVersion: elbowroom.io/v1alpha1
kind: SparkPolicy
metadata:
  name: default
spec:
  mode: Observe # Steer also places and moves executors.
  eventLogs:
    allowedLocations:
      - s3a://spark-logs/{namespace} # Where your jobs' spark.eventLog.dir points.
