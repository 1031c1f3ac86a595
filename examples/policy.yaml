apiVersion: elbowroom.io/v1alpha1
kind: SparkPolicy
metadata:
  name: default
spec:
  mode: Observe # Steer also places and moves executors. Enforce also holds and denies.
  admission:
    rules:
      - {action: Hold, risk: High} # Below Enforce, this only warns.
  eventLogs:
    allowedLocations:
      - s3a://spark-logs/{namespace} # Where your jobs' spark.eventLog.dir points.
