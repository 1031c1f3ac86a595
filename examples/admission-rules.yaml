# Denies, warns about and holds applications in the namespace spark. Enforce also steers, resizes and moves executors.
apiVersion: elbowroom.io/v1alpha1
kind: SparkPolicy
metadata:
  name: admission-rules
spec:
  priority: 20 # The matching policy with the highest priority wins.
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: spark}
  mode: Enforce
  admission:
    maxHold: 15m
    rules: # The first rule whose tests all pass decides.
      - {action: Deny, coreHoursOver: 500}
      - {action: Warn, missesDeadline: true}
      - {action: Hold, risk: High, runtimeOver: 10m}
  eventLogs: # Policies are not merged, so each lists its own locations.
    allowedLocations:
      - s3a://spark-logs/{namespace}
