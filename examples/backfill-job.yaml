# Backfills in four shards, with the controller's access to the logs and to the cluster.
apiVersion: batch/v1
kind: Job
metadata:
  name: elbowroom-backfill
  namespace: elbowroom
spec:
  completionMode: Indexed # Gives each pod its shard, in JOB_COMPLETION_INDEX.
  completions: 4
  parallelism: 4
  template:
    spec:
      serviceAccountName: elbowroom-controller
      restartPolicy: OnFailure
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: backfill
          image: registry.example.com/elbowroom:0.1.0
          args: [backfill, "s3a://spark-logs", --since=90d, --shards=4, --workers=2]
          resources:
            requests: {cpu: 200m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
