# Observes every application, and lets the controller read the lab's event logs.
apiVersion: elbowroom.io/v1alpha1
kind: SparkPolicy
metadata:
  name: default
spec:
  mode: Observe
  eventLogs:
    allowedLocations:
      - file:///spark-events
