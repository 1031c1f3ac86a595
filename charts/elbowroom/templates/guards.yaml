{{- define "elbowroom.guard" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels: {{- include "elbowroom.labels" .root | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .name }}
  labels: {{- include "elbowroom.labels" .root | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ .root.Release.Namespace }}:elbowroom-controller"
{{- end }}

{{- /* RBAC cannot narrow a patch to some fields. These policies do. */}}
{{- include "elbowroom.guard" (dict "root" . "name" "elbowroom-node-labels") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  variables:
    - {name: after, expression: "object.metadata.?labels.orValue({})"}
    - {name: before, expression: "oldObject.metadata.?labels.orValue({})"}
  validations:
    - message: Elbowroom may change only its own labels on a node
      expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [variables.after, variables.before].all(labels, labels.all(key,
          variables.after[?key] == variables.before[?key] ||
          key.matches("^elbowroom[.]io/(lot|(cpu|memory|disk|network)-(pressure|room))$")))
{{- include "elbowroom.guard" (dict "root" . "name" "elbowroom-application-specs") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [sparkoperator.k8s.io, spark.apache.org], apiVersions: ["*"], operations: [UPDATE], resources: [sparkapplications]}
  variables:
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
  validations:
    # The next rule trusts this annotation, so the controller must not be able to write it.
    - message: Elbowroom's controller may not mark an application as held
      expression: >-
        !("elbowroom.io/held-until" in variables.after) ||
        variables.after[?"elbowroom.io/held-until"] == variables.before[?"elbowroom.io/held-until"]
    # The garbage collector would delete an application whose owner does not exist.
    - message: Elbowroom may not change an application's owners or finalizers
      expression: >-
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers
    # A release is not looked at closer: another webhook's change to it must not leave the job held.
    - message: Elbowroom may change the spec only of an application that it holds, and only to release it
      expression: >-
        object.spec == oldObject.spec ||
        oldObject.spec.?suspend.orValue(false) && "elbowroom.io/held-until" in variables.before &&
        !object.spec.?suspend.orValue(false) && !("elbowroom.io/held-until" in variables.after)
{{- include "elbowroom.guard" (dict "root" . "name" "elbowroom-pod-annotations") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  variables:
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
  validations:
    - message: Elbowroom may change only its own annotations on a pod
      expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [variables.after, variables.before].all(annotations, annotations.all(key,
          variables.after[?key] == variables.before[?key] || key.startsWith("elbowroom.io/")))
{{- include "elbowroom.guard" (dict "root" . "name" "elbowroom-evictions") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
  validations:
    - message: Elbowroom may evict nothing in an excluded namespace
      expression: '!(request.namespace in {{ append .Values.excludedNamespaces .Release.Namespace | toJson }})'
{{- include "elbowroom.guard" (dict "root" . "name" "elbowroom-resizes") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/resize]}
  variables:
    - {name: labels, expression: "oldObject.metadata.?labels.orValue({})"}
    - name: isExecutorOrReserve
      expression: >-
        request.namespace == {{ quote .Release.Namespace }} ? "elbowroom.io/cpu-reserve" in variables.labels :
        variables.labels[?"spark-role"].orValue("") == "executor"
    - name: pairs
      expression: >-
        object.spec.containers.map(container,
          [container, oldObject.spec.containers.filter(old, old.name == container.name)[0]])
  validations:
    - message: Elbowroom may resize nothing in an excluded namespace
      expression: >-
        request.namespace == {{ quote .Release.Namespace }} ? variables.isExecutorOrReserve :
        !(request.namespace in {{ toJson .Values.excludedNamespaces }})
    - message: Elbowroom may resize only CPU, and only without a restart
      expression: >-
        object.spec.?initContainers == oldObject.spec.?initContainers &&
        object.spec.?resources == oldObject.spec.?resources &&
        variables.pairs.all(pair,
          pair[0].?resizePolicy == pair[1].?resizePolicy &&
          dyn(pair[0]).?resources.?requests.?memory == dyn(pair[1]).?resources.?requests.?memory &&
          dyn(pair[0]).?resources.?limits.?memory == dyn(pair[1]).?resources.?limits.?memory &&
          (dyn(pair[0]).?resources == dyn(pair[1]).?resources || !pair[1].?resizePolicy.orValue([]).exists(
            policy, policy.resourceName == "cpu" && policy.restartPolicy == "RestartContainer")))
    # A limit may always rise, so that a cap is lifted even if its label has gone.
    - message: Elbowroom may change the requests only of executors, and cap only pods that allow it
      expression: >-
        variables.pairs.all(pair,
          (variables.isExecutorOrReserve ||
            dyn(pair[0]).?resources.?requests.?cpu == dyn(pair[1]).?resources.?requests.?cpu) &&
          (variables.isExecutorOrReserve || variables.labels[?"elbowroom.io/allow-cpu-cap"].orValue("") == "true" ||
            !quantity(string(dyn(pair[0]).?resources.?limits.?cpu.orValue("1M"))).isLessThan(
              quantity(string(dyn(pair[1]).?resources.?limits.?cpu.orValue("1M"))))))
{{- include "elbowroom.guard" (dict "root" . "name" "elbowroom-ca-bundle") }}
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [mutatingwebhookconfigurations]
  validations:
    {{- $fixed := list "name" "rules" "failurePolicy" "timeoutSeconds" "namespaceSelector" "objectSelector" }}
    {{- $fixed = concat $fixed (list "matchPolicy" "reinvocationPolicy" "sideEffects" "admissionReviewVersions") }}
    {{- $fixed = concat $fixed (list "clientConfig.?service.?namespace" "clientConfig.?service.?name" "clientConfig.?service.?port") }}
    {{- if .Values.certificates.certManager }}
    {{- $fixed = append $fixed "clientConfig.?caBundle" }}
    {{- end }}
    - message: Elbowroom may change only the {{ if not .Values.certificates.certManager }}caBundle and the {{ end }}path of its webhooks, and its own match condition
      expression: >-
        size(object.webhooks) == 1 && size(oldObject.webhooks) == 1 &&
        {{- range $fixed }}
        object.webhooks[0].?{{ . }} == oldObject.webhooks[0].?{{ . }} &&
        {{- end }}
        object.webhooks[0].?matchConditions.orValue([]).filter(entry, entry.name != "elbowroom.io/steered-executors-only") ==
        oldObject.webhooks[0].?matchConditions.orValue([]).filter(entry, entry.name != "elbowroom.io/steered-executors-only") &&
        object.webhooks[0].clientConfig.?url.optMap(text, url(text).getHost()) ==
        oldObject.webhooks[0].clientConfig.?url.optMap(text, url(text).getHost()) &&
        object.metadata.?annotations == oldObject.metadata.?annotations
