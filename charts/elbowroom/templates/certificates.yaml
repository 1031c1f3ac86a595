{{- if .Values.certificates.certManager }}
{{- /* The authority outlives many certificates, so a renewal changes nothing that the API server must hear of. */ -}}
{{- range $name, $spec := dict "elbowroom-self-signed" (dict "selfSigned" dict) "elbowroom-authority" (dict "ca" (dict "secretName" "elbowroom-authority")) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "elbowroom.labels" $ | nindent 4 }}
spec: {{ toJson $spec }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: elbowroom-authority
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: elbowroom
  duration: 87600h
  secretName: elbowroom-authority
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: elbowroom-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: elbowroom-webhook
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  dnsNames: [elbowroom-webhook.{{ .Release.Namespace }}.svc]
  secretName: {{ include "elbowroom.secret" . }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: elbowroom-authority}
{{- end }}
