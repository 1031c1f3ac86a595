"""The discrete-event engine, which runs one replication of one scenario. Start reading at `replication`.

It simulates Spark, kube-scheduler and the nodes. Every decision that is Elbowroom's is made by `elbowroom.scheduling`,
as in a real cluster.
"""
