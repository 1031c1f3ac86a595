{{- /* After the rest has gone, so that nothing holds, resizes or labels again. Argo CD runs it as a PostDelete hook. */ -}}
{{- $name := "elbowroom-clean-up" }}
{{- $features := include "elbowroom.features" . | fromJson }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  annotations: {{ toJson $hook }}
rules:
  - {apiGroups: [sparkoperator.k8s.io, spark.apache.org], resources: [sparkapplications], verbs: [list{{ if $features.enforce }}, patch{{ end }}]}
  - {apiGroups: [""], resources: [nodes], verbs: [list{{ if $features.steering }}, patch{{ end }}]}
  {{- if $features.resizes }}
  - {apiGroups: [""], resources: [pods/resize], verbs: [get, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations: {{ toJson $hook }}
rules:
  - apiGroups: ["", coordination.k8s.io]
    resources: [configmaps, secrets, leases]
    resourceNames: [{{ include "elbowroom.shards" . }}, elbowroom-resizes, elbowroom-controller, elbowroom-webhook-tls, elbowroom-webhook-issued, elbowroom-authority]
    verbs: [get, delete]
  - {apiGroups: [""], resources: [services], resourceNames: [elbowroom-webhook], verbs: [get]}
{{- $binding := dict "root" . "role" $name "account" $name "annotations" $hook }}
{{- include "elbowroom.binding" $binding }}
{{- include "elbowroom.binding" (merge (dict "kind" "Role" "namespace" .Release.Namespace) $binding) }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations: {{ toJson $hook }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  policyTypes: [Egress]
  egress: {{ default (list dict) .Values.networkPolicy.egress | toJson }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 4
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" $name) .Values.controller.podLabels | toJson }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "elbowroom.pod" (dict "root" . "values" .Values.controller) | nindent 6 }}
      containers:
        - name: clean-up
          args: [clean-up, --namespace={{ .Release.Namespace }}]
          {{- include "elbowroom.container" (dict "root" . "values" .Values.webhook) | nindent 10 }}
