# A first job for a cluster with Kubeflow's Spark operator. The namespace and the service account are the defaults of
# that operator's chart, for a release named spark-operator.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: spark-pi
  namespace: default
  annotations:
    elbowroom.io/input-size: "500" # Optional. Any unit will do if all of the job's runs use it.
spec:
  type: Python
  mode: cluster
  image: docker.io/apache/spark:4.0.4
  sparkVersion: 4.0.4
  mainApplicationFile: local:///opt/spark/examples/src/main/python/pi.py
  arguments: ["500"] # The number of tasks.
  # Predictions need event logs: see docs/tasks/event-logs.md. This image has no S3 connector, so use one that has.
  # sparkConf:
  #   spark.eventLog.enabled: "true"
  #   spark.eventLog.dir: s3a://spark-logs/default
  driver:
    cores: 1
    memory: 512m
    serviceAccount: spark-operator-spark
  executor:
    instances: 2
    cores: 1
    memory: 512m
