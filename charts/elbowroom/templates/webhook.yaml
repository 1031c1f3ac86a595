apiVersion: apps/v1
kind: Deployment
metadata:
  name: elbowroom-webhook
  namespace: {{ .Release.Namespace }}
  labels: {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  selector:
    matchLabels: {{- include "elbowroom.selector" "webhook" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "elbowroom.selector" "webhook" | nindent 8 }}
    spec:
      serviceAccountName: elbowroom-webhook
      {{- include "elbowroom.pod" (dict "root" . "values" .Values.webhook) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "elbowroom.selector" "webhook" | nindent 14 }}
      containers:
        - name: webhook
          args: [webhook, --namespace={{ .Release.Namespace }}, --certificates=/certificates]
          ports:
            - {name: http, containerPort: 8443}
          {{- include "elbowroom.container" (dict "root" . "values" .Values.webhook "scheme" "HTTPS") | nindent 10 }}
          volumeMounts:
            - {name: certificates, mountPath: /certificates, readOnly: true}
      volumes:
        - name: certificates
          secret: {secretName: elbowroom-webhook}
---
apiVersion: v1
kind: Service
metadata:
  name: elbowroom-webhook
  namespace: {{ .Release.Namespace }}
  labels: {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  selector: {{- include "elbowroom.selector" "webhook" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: http}
