image:
  # Required: where you pushed the image that the Dockerfile builds.
  repository: ""
  # The chart's appVersion when empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The namespaces whose applications Elbowroom follows, and the only ones in which it may write. They must exist.
# Empty for all.
watchedNamespaces: []
# Namespaces whose applications Elbowroom leaves alone. Elbowroom's own is always among them.
excludedNamespaces: [kube-system]

# json or text.
logFormat: json

serviceAccount:
  # For the controller's account, such as a workload identity that may read the event logs:
  # eks.amazonaws.com/role-arn, iam.gke.io/gcp-service-account or azure.workload.identity/client-id.
  annotations: {}

# How to reach event logs in buckets. Each Secret is one of yours, in Elbowroom's namespace. A workload identity needs none.
logStores:
  s3:
    endpoint: ""
    region: ""
    # With AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    secret: ""
  gcs:
    # With key.json.
    secret: ""
  azure:
    # With AZURE_STORAGE_ACCOUNT_KEY, AZURE_STORAGE_SAS_TOKEN or AZURE_STORAGE_CONNECTION_STRING.
    secret: ""

certificates:
  # Off, the controller makes and renews the webhook's certificate. On, cert-manager does.
  certManager: false

webhook:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}

controller:
  # One acts. Any others stand by with full caches.
  replicas: 1
  # Seconds between polls of each driver and each kubelet.
  pollSeconds: 5
  # How node statistics are read:
  #   direct           from each kubelet, whose certificate the cluster's CA must have signed
  #   direct-insecure  the same without checking the certificate, which lets whoever can pose as a kubelet take the token
  #   proxy            through the API server, with nodes/proxy, which also allows running commands in every container
  #   "off"            not at all: no risk rating, no steering and no moves
  kubeletAccess: direct
  # Read the end of a failed driver's log, for its exception. This grants `get` on pods/log in every watched namespace.
  # To grant it in some only, turn this off and bind the ClusterRole elbowroom-driver-logs there.
  readDriverLogs: true
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  env: []
  # For event logs on a volume: mount it where the drivers do.
  volumes: []
  volumeMounts: []
  # Spark lets only its own user and group read its logs. 185 is the group in the official images.
  supplementalGroups: [185]

networkPolicy:
  # Closes Elbowroom's pods to all but the two lists of peers below. An empty list lets anyone reach that port.
  enabled: false
  # Who may send admission reviews, such as an ipBlock of the control plane.
  apiServer: []
  # Who may read metrics.
  monitoring: []
  # Egress rules. Empty leaves egress open. Allow DNS, the API server, kubelets, drivers and log stores.
  egress: []

monitoring:
  # For the Prometheus operator.
  serviceMonitor: false
  prometheusRule: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # On all three, for whatever selects them.
  labels: {}
