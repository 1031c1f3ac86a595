# The job of orders-small.yaml, on twenty times the input.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: orders-large
  namespace: spark
  annotations:
    elbowroom.io/job: pseudonymise # Runs with the same job name share one history.
    elbowroom.io/input-size: "2000000"
spec:
  type: Python
  mode: cluster
  image: lab.local/spark:lab
  sparkVersion: 4.3.0
  mainApplicationFile: local:///opt/jobs/pseudonymise.py
  arguments: ["2000000"]
  sparkConf:
    spark.eventLog.enabled: "true"
    spark.eventLog.dir: file:///spark-events
    spark.decommission.enabled: "true"
    spark.storage.decommission.enabled: "true"
    spark.sql.shuffle.partitions: "4"
  volumes:
    - name: events
      hostPath: {path: /var/lib/spark-events}
  driver:
    coreRequest: 100m
    memory: 512m
    javaOptions: -XX:TieredStopAtLevel=1
    serviceAccount: spark
    volumeMounts:
      - {name: events, mountPath: /spark-events}
  executor:
    instances: 1
    cores: 1
    coreRequest: 100m
    memory: 512m
