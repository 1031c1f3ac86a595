{{/* Names are fixed, not made from the release's: a cluster has one Elbowroom. */}}
{{/* `helm upgrade --reuse-values` drops the defaults of values that the last release lacked, so templates repeat them. */}}

{{- define "elbowroom.selector" -}}
app.kubernetes.io/name: elbowroom
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "elbowroom.labels" -}}
app.kubernetes.io/name: elbowroom
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* What every container shares. Takes the chart's root and the component's values. */}}
{{- define "elbowroom.container" -}}
{{- $image := .root.Values.image -}}
image: {{ printf "%s:%s" (required "set image.repository to where you pushed the image" $image.repository) (default .root.Chart.AppVersion $image.tag) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ toJson .values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* /healthz fails once a watch has been silent for three minutes, and /readyz until every cache is filled. */}}
{{- define "elbowroom.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 20
  timeoutSeconds: 10
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/* The namespaces in which the controller may write, as a JSON list. An empty name stands for all of them. */}}
{{- define "elbowroom.writable" -}}
{{- $watched := list }}
{{- range uniq .Values.watchedNamespaces }}
{{- if or (has . $.Values.excludedNamespaces) (eq . $.Release.Namespace) }}
{{- fail (printf "watchedNamespaces has %s, which is excluded or Elbowroom's own" .) }}
{{- end }}
{{- $watched = append $watched . }}
{{- end }}
{{- default (list "") $watched | toJson }}
{{- end }}

{{/* The names of the node summary's ConfigMaps, separated by commas. */}}
{{- define "elbowroom.shards" -}}
elbowroom-node-load{{ range untilStep 1 128 1 }}, elbowroom-node-load-{{ . }}{{ end }}
{{- end }}

{{/* Binds a role to one of our accounts. Takes root, role, account, and optionally kind, namespace and annotations. */}}
{{- define "elbowroom.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ .role }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "elbowroom.labels" .root | nindent 4 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ default "ClusterRole" .kind }}, name: {{ .role }}}
subjects:
  - {kind: ServiceAccount, name: {{ .account }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}

{{/* What every pod shares. Takes the chart's root and the component's values. The image or OpenShift sets the user. */}}
{{- define "elbowroom.pod" -}}
imagePullSecrets: {{ toJson .root.Values.image.pullSecrets }}
nodeSelector: {{ toJson .values.nodeSelector }}
tolerations: {{ toJson .values.tolerations }}
{{- with .values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
securityContext:
  runAsNonRoot: true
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
    {{- with .Values.watchedNamespaces }}
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
{{- end }}

{{/* Two names, so that cert-manager and the controller never fight over one Secret. */}}
{{- define "elbowroom.secret" -}}
{{ ternary "elbowroom-webhook-issued" "elbowroom-webhook-tls" .Values.certificates.certManager }}
{{- end }}

{{/* Without the first, AKS rewrites the namespaceSelector, and the next upgrade fails on a conflict. */}}
{{- define "elbowroom.webhookAnnotations" -}}
annotations:
  admissions.enforcer/disabled: "true"
  {{- if .Values.certificates.certManager }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/elbowroom-authority
  {{- end }}
{{- end }}

{{/* Whether each feature is on, as JSON. */}}
{{- define "elbowroom.features" -}}
{{- $on := dict }}
{{- range list "steering" "resizes" "moves" "enforce" "annotations" "kueue" }}
{{- $_ := set $on . (dig . true (default dict $.Values.features)) }}
{{- end }}
{{- if .Values.observeOnly }}
{{- $_ := set (set $on "steering" false) "enforce" false }}
{{- end }}
{{- $_ := set $on "resizes" (and $on.steering $on.resizes) }}
{{- $_ := set $on "moves" (and $on.steering $on.moves) }}
{{- $_ := set $on "kueue" (and $on.enforce $on.kueue) }}
{{- toJson $on }}
{{- end }}

{{- define "elbowroom.featureArgs" -}}
{{- range $feature, $isOn := include "elbowroom.features" . | fromJson }}
{{- if not $isOn }}
- --disable={{ $feature }}
{{- end }}
{{- end }}
{{- end }}

{{/* The webhook pods' ports, as YAML. */}}
{{- define "elbowroom.webhookPorts" -}}
{{- if .Values.webhook.hostNetwork }}
{{- $port := default 9443 .Values.webhook.hostPort | int }}
{https: {{ $port }}, http: {{ add1 $port }}}
{{- else }}
{https: {{ default 10250 .Values.webhook.port | int }}, http: 8080}
{{- end }}
{{- end }}
