# Elbowroom's chart values in the lab.
image:
  repository: lab.local/elbowroom
  tag: lab
  pullPolicy: Never
controller:
  volumes:
    - name: events
      persistentVolumeClaim: {claimName: spark-events}
  volumeMounts:
    - {name: events, mountPath: /spark-events, readOnly: true}
