# spark-pi.yaml with an argument that is not a number, so that the driver raises a ValueError.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: spark-pi-failing
  namespace: default
spec:
  type: Python
  mode: cluster
  image: docker.io/apache/spark:4.0.4
  sparkVersion: 4.0.4
  mainApplicationFile: local:///opt/spark/examples/src/main/python/pi.py
  arguments: [many]
  driver:
    cores: 1
    memory: 512m
    serviceAccount: spark-operator-spark
  executor:
    instances: 1
    cores: 1
    memory: 512m
