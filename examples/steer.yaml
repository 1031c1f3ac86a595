# To try with `elbowroom simulate`. Add your eventLogs.allowedLocations before you apply it.
apiVersion: elbowroom.io/v1alpha1
kind: SparkPolicy
metadata:
  name: steer
spec:
  mode: Steer
