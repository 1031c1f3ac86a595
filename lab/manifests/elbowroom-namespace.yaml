# Restricted Pod Security forbids a hostPath in a pod, so the event logs come through a claim.
apiVersion: v1
kind: Namespace
metadata:
  name: elbowroom
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: spark-events}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadOnlyMany]
  hostPath: {path: /var/lib/spark-events}
  claimRef: {namespace: elbowroom, name: spark-events}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: spark-events, namespace: elbowroom}
spec:
  accessModes: [ReadOnlyMany]
  resources:
    requests: {storage: 1Gi}
  volumeName: spark-events
