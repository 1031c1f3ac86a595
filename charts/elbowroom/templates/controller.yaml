{{- $values := .Values.controller -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: elbowroom-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "elbowroom.selector" "controller" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "elbowroom.selector" "controller" | nindent 8 }}
    spec:
      serviceAccountName: elbowroom-controller
      {{- include "elbowroom.pod" (dict "root" . "values" $values) | nindent 6 }}
      containers:
        - name: controller
          args:
            - controller
            - --namespace={{ .Release.Namespace }}
            - --kubelet-access={{ $values.kubeletAccess }}
            - --poll-seconds={{ $values.pollSeconds }}
            {{- range .Values.excludedNamespaces }}
            - {{ printf "--exclude-namespace=%s" . | quote }}
            {{- end }}
          env: {{ toJson $values.env }}
          ports:
            - {name: http, containerPort: 8080}
          {{- include "elbowroom.container" (dict "root" . "values" $values "scheme" "HTTP") | nindent 10 }}
          volumeMounts: {{ append $values.volumeMounts (dict "name" "scratch" "mountPath" "/tmp") | toJson }}
      volumes: {{ append $values.volumes (dict "name" "scratch" "emptyDir" dict) | toJson }}
