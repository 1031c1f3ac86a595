{{- /* An upgrade keeps the certificate that is there. */ -}}
{{- $keys := (lookup "v1" "Secret" .Release.Namespace "elbowroom-webhook").data }}
{{- if not $keys }}
{{- $host := printf "elbowroom-webhook.%s.svc" .Release.Namespace }}
{{- $authority := genCA "elbowroom" 3650 }}
{{- $leaf := genSignedCert $host nil (list $host) 3650 $authority }}
{{- $keys = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: elbowroom-webhook
  namespace: {{ .Release.Namespace }}
  labels: {{- include "elbowroom.labels" . | nindent 4 }}
data: {{ toJson $keys }}
---
# Configurations run in name order. This one comes before the Spark operator's, to see what the user left unset.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: elbowroom-applications
  labels: {{- include "elbowroom.labels" . | nindent 4 }}
webhooks:
  - name: applications.elbowroom.io
    {{- include "elbowroom.failOpen" . | nindent 4 }}
    clientConfig:
      caBundle: {{ get $keys "ca.crt" }}
      service: {name: elbowroom-webhook, namespace: {{ .Release.Namespace | quote }}, path: /applications}
    rules:
      - apiGroups: [sparkoperator.k8s.io]
        apiVersions: [v1beta2]
        resources: [sparkapplications]
        operations: [CREATE, UPDATE]
---
# This one comes after the Spark operator's, which replaces a pod's affinity.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-elbowroom-executors
  labels: {{- include "elbowroom.labels" . | nindent 4 }}
webhooks:
  - name: executors.elbowroom.io
    {{- include "elbowroom.failOpen" . | nindent 4 }}
    reinvocationPolicy: IfNeeded
    clientConfig:
      caBundle: {{ get $keys "ca.crt" }}
      service: {name: elbowroom-webhook, namespace: {{ .Release.Namespace | quote }}, path: /executors}
    objectSelector:
      matchLabels: {spark-role: executor}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
