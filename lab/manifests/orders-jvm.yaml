# A JVM job on Spark 3.5, with a library in a second jar and a sidecar in its executors' pod template.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: orders-jvm
  namespace: spark
spec:
  type: Java
  mode: cluster
  image: lab.local/spark-3.5:lab
  sparkVersion: 3.5.6
  mainClass: lab.Orders
  mainApplicationFile: local:///opt/jars/orders.jar
  arguments: ["100000"]
  deps:
    jars: [local:///opt/jars/pseudonyms.jar]
  sparkConf:
    spark.eventLog.enabled: "true"
    spark.eventLog.dir: file:///spark-events
    spark.sql.shuffle.partitions: "4"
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
    coreRequest: 20m
    memory: 512m
    javaOptions: -XX:TieredStopAtLevel=1
    template:
      spec:
        containers:
          - name: spark-kubernetes-executor
          - name: log-shipper
            image: lab.local/debian:lab
            command: [tini, --, sleep, infinity]
            resources:
              requests: {cpu: 5m}
              limits: {cpu: 10m, memory: 32Mi}
