{{- $features := include "elbowroom.features" . | fromJson }}
{{- $certifies := not .Values.certificates.certManager }}
{{- range $component := list "webhook" "controller" }}
{{- $name := printf "elbowroom-%s" $component }}
{{- $acts := eq $component "controller" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "elbowroom.labels" $ | nindent 4 }}
  {{- if $acts }}
  annotations: {{ toJson $.Values.serviceAccount.annotations }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "elbowroom.labels" $ | nindent 4 }}
rules:
  # The webhook watches only driver pods. The controller watches all, because a neighbour may be in any namespace.
  - {apiGroups: [""], resources: [namespaces, nodes, limitranges, pods], verbs: [list, watch]}
  - {apiGroups: [elbowroom.io], resources: [sparkpolicies, sparkprofiles], verbs: [list, watch]}
  - {apiGroups: [sparkoperator.k8s.io, spark.apache.org], resources: [sparkapplications], verbs: [list, watch]}
  # To see whether an application can be suspended.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [sparkapplications.sparkoperator.k8s.io, sparkapplications.spark.apache.org]
    verbs: [list, watch]
  # They hold the secret paths, which the controller sets and the webhook checks.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [elbowroom-applications, zz-elbowroom-executors]
    verbs: [list, watch{{ if $acts }}, patch{{ end }}]
  {{- if $acts }}
  - {apiGroups: [elbowroom.io], resources: [sparkpolicies/status], verbs: [patch]}
  - {apiGroups: [elbowroom.io], resources: [sparkdiagnoses], verbs: [list, watch]}
  {{- if $features.resizes }}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
  {{- end }}
  {{- if $features.steering }}
  # guards.yaml confines the patches of nodes and of webhook configurations.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
  {{- if eq $.Values.controller.kubeletAccess "proxy" }}
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
  {{- end }}
  {{- else if $features.kueue }}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], resourceNames: [default], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "elbowroom.labels" $ | nindent 4 }}
rules:
  # The node summary is watched by its label, which RBAC cannot confine.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [elbowroom-node-load], verbs: [list, watch{{ if $acts }}, create, patch{{ end }}]}
  {{- if $acts }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ include "elbowroom.shards" $ }}], verbs: [create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [elbowroom-controller], verbs: [get, create, update]}
  {{- end }}
  {{- if and $acts $features.resizes }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [elbowroom-resizes], verbs: [get, create, patch]}
  # For the reserve pods. guards.yaml confines it to them.
  - {apiGroups: [""], resources: [pods/resize], verbs: [get, patch]}
  {{- end }}
  {{- if or $certifies (not $acts) }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "elbowroom.secret" $ }}]
    verbs: [list, watch{{ if $acts }}, create, patch{{ end }}]
  {{- end }}
{{- include "elbowroom.binding" (dict "root" $ "role" $name "account" $name) }}
{{- include "elbowroom.binding" (dict "root" $ "role" $name "account" $name "kind" "Role" "namespace" $.Release.Namespace) }}
{{- end }}
---
# What the controller does in each namespace that it watches. guards.yaml confines these too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: elbowroom-jobs
  labels: {{- include "elbowroom.labels" . | nindent 4 }}
rules:
  - {apiGroups: [sparkoperator.k8s.io, spark.apache.org], resources: [sparkapplications], verbs: [get{{ if or $features.annotations $features.enforce }}, patch{{ end }}]}
  - {apiGroups: [elbowroom.io], resources: [sparkdiagnoses, sparkprofiles], verbs: [get, create, update, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if $features.annotations }}
  # To annotate a driver that has no SparkApplication.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  {{- if $features.resizes }}
  - {apiGroups: [""], resources: [pods/resize], verbs: [get, patch]}
  {{- end }}
  {{- if $features.moves }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: elbowroom-driver-logs
  labels: {{- include "elbowroom.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
{{- range $namespace := include "elbowroom.writable" . | fromJsonArray }}
{{- $binding := dict "root" $ "account" "elbowroom-controller" "namespace" $namespace }}
{{- include "elbowroom.binding" (set $binding "role" "elbowroom-jobs") }}
{{- if $.Values.controller.readDriverLogs }}
{{- include "elbowroom.binding" (set $binding "role" "elbowroom-driver-logs") }}
{{- end }}
{{- end }}
---
# Whoever may view a namespace may read its diagnoses and profiles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: elbowroom-view
  labels: {{- include "elbowroom.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [elbowroom.io], resources: [sparkdiagnoses, sparkprofiles], verbs: [get, list, watch]}
