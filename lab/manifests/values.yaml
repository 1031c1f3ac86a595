# Elbowroom's chart values in the lab.
image:
  repository: lab.local/elbowroom
  tag: lab
  pullPolicy: Never
controller:
  volumes:
    - name: events
      hostPath: {path: /var/lib/spark-events}
  volumeMounts:
    - {name: events, mountPath: /spark-events, readOnly: true}
