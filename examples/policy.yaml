# Observes every application, and lets the controller read event logs.
apiVersion: elbowroom.io/v1alpha1
kind: SparkPolicy
metadata:
  name: default
spec:
  mode: Observe # Steer also places, resizes and moves executors. Enforce also holds, denies and tunes.
  admission:
    rules:
      - {action: Hold, risk: High} # Below Enforce, this only warns.
  eventLogs:
    allowedLocations:
      - s3a://spark-logs/{namespace} # Where your jobs' spark.eventLog.dir points.
