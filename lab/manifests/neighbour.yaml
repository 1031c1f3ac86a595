# A pod that asks for a little CPU and takes all that it can get.
apiVersion: v1
kind: Pod
metadata:
  name: encoder
  namespace: spark
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: encoder
      image: lab.local/debian:lab
      command: [stress-ng, --cpu, "2", --timeout, 15m]
      resources:
        requests: {cpu: 150m}
