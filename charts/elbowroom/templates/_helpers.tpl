{{/* Names are fixed, not made from the release's: a cluster has one Elbowroom. */}}

{{- define "elbowroom.selector" -}}
app.kubernetes.io/name: elbowroom
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "elbowroom.labels" -}}
app.kubernetes.io/name: elbowroom
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* What the two containers share. Takes the chart's root, the component's values and the probes' scheme. */}}
{{- define "elbowroom.container" -}}
{{- $image := .root.Values.image -}}
image: {{ printf "%s:%s" (required "set image.repository to where you pushed the image" $image.repository) (default .root.Chart.AppVersion $image.tag) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ toJson .values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
startupProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ .scheme }}}
  periodSeconds: 2
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ .scheme }}}
  periodSeconds: 20
  timeoutSeconds: 10
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ .scheme }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/* What the two pods share. Takes the chart's root and the component's values. */}}
{{- define "elbowroom.pod" -}}
imagePullSecrets: {{ toJson .root.Values.image.pullSecrets }}
nodeSelector: {{ toJson .values.nodeSelector }}
tolerations: {{ toJson .values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  supplementalGroups: {{ toJson (default list .values.supplementalGroups) }}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What the two webhooks share: whatever happens to us, the object is admitted within 2 s. */}}
{{- define "elbowroom.failOpen" -}}
admissionReviewVersions: [v1]
failurePolicy: Ignore
timeoutSeconds: 2
sideEffects: None
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ append .Values.excludedNamespaces .Release.Namespace | uniq | toJson }}
{{- end }}
