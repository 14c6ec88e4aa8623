{{- if include "davit.hasController" . }}
{{- $name := printf "%s-controller" (include "davit.name" .) }}
{{- $namespace := include "davit.namespace" . }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $name "namespace" $namespace) | toJson }}
{{- $global := dict "name" $name "labels" (include "davit.labels" . | fromYaml) }}
{{- $local := merge (dict "namespace" $namespace) $global }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $local }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ toJson $global }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- $policies := (.Values.idle).namespaces | default dict | values }}
  {{- $acting := list }}
  {{- range $policies }}{{ if not (or .dryRun $.Values.idle.dryRun) }}{{ $acting = append $acting (.action | default "evict") }}{{ end }}{{ end }}
  {{- if or $policies (include "davit.hasAdmission" .) }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- end }}
  {{- if or $acting (include "davit.hasMaintenance" .) }}
  # The patch is the notice of an eviction, which a job can read in a file. The policy below allows no other.
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
  {{- if has "scale" $acting }}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale], verbs: [get, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ toJson $global }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $local }}
rules:
  # The patch keeps a rollout's halt there, where it outlasts the Node that failed.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}], verbs: [list, watch, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $local }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ $subjects }}
{{- if .Values.rbac.ownNodeOnly }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{ toJson $global }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: is-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ $namespace }}:{{ $name }}"
  validations:
    - message: davit-controller may change only the annotation davit.dev/evict-at or davit.dev/idle-until of a pod
      expression: >-
        object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [[object, oldObject], [oldObject, object]].all(p, p[0].metadata.?annotations.orValue({}).all(key,
          key in ["davit.dev/evict-at", "davit.dev/idle-until"] || p[1].metadata.?annotations[?key] == optional.of(p[0].metadata.annotations[key])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{ toJson $global }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
