apiVersion: elbowroom.io/v1alpha1
kind: SparkPolicy
metadata:
  name: lab
spec:
  mode: Steer
  eventLogs:
    allowedLocations: [file:///spark-events]
