{{- $name := printf "%s-node" (include "davit.name" .) }}
{{- $namespace := include "davit.namespace" . }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $name "namespace" $namespace) | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- include "davit.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "davit.labels" . | nindent 4 }}
rules:
  # To follow its Node's labels, and to write its own. RBAC cannot say "its own Node"; the admission policy does.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  # For the condition GPUHealthy and nvidia.com/gpumem.
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # To read what a pod asks for, and to tell it that its GPU is failing or that it is over its cap.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "davit.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- include "davit.labels" . | nindent 4 }}
rules:
  # To tell, as it stops, an uninstall from an upgrade.
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ $name }}], verbs: [get]}
  {{- if include "davit.isOpenShift" . }}
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
  {{- end }}
  {{- with list (include "davit.configMap" .) .Values.migManager.config.name | compact }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: {{ toJson . }}, verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- include "davit.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ $subjects }}
