# A job that fails: its executor has almost no memory overhead, so the kernel kills it when the heap fills.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: executor-oom-kill
  namespace: spark
spec:
  type: Python
  mode: cluster
  image: lab.local/spark:lab
  sparkVersion: 4.3.0
  mainApplicationFile: local:///opt/jobs/fail.py
  arguments: [fill_executor_heap]
  sparkConf:
    spark.eventLog.enabled: "true"
    spark.eventLog.dir: file:///spark-events
    spark.task.maxFailures: "1"
  volumes:
    - name: events
      hostPath: {path: /var/lib/spark-events}
  driver:
    coreRequest: 20m
    memory: 512m
    javaOptions: -XX:TieredStopAtLevel=1
    serviceAccount: spark
    volumeMounts:
      - {name: events, mountPath: /spark-events}
  executor:
    instances: 1
    cores: 1
    coreRequest: 20m
    memory: 512m
    memoryOverhead: 1m
    javaOptions: -XX:TieredStopAtLevel=1
