{{- /* Has the controller return its nodes, and removes the agents while they may still take their labels back. */ -}}
{{- $name := printf "%s-uninstall" (include "davit.name" .) }}
{{- $agents := printf "%s-node" (include "davit.name" .) }}
{{- $controller := include "davit.hasMaintenance" . | empty | ternary "" (printf "%s-controller" (include "davit.name" .)) }}
{{- $namespace := include "davit.namespace" . }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $metadata := dict "name" $name "namespace" $namespace "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ $agents }}], verbs: [get, delete]}
  {{- with $controller }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ . }}], verbs: [get, patch]}
  {{- end }}
{{- if $controller }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ omit $metadata "namespace" | toJson }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ omit $metadata "namespace" | toJson }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  annotations: {{ toJson $hook }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{ include "davit.podLabels" (list . "uninstall") }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      imagePullSecrets: {{ include "davit.pullSecrets" . }}
      nodeSelector: {kubernetes.io/os: linux}
      # The only node may be the one that is cordoned and tainted.
      tolerations: {{ append (include "davit.tolerations" . | fromJsonArray) (dict "key" "node.kubernetes.io/unschedulable" "operator" "Exists") | toJson }}
      dnsPolicy: Default
      {{- if $controller }}
      initContainers:
        - name: return-nodes
          image: {{ include "davit.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/bin/davit-controller, --namespace, {{ quote $namespace }}, --name, {{ $controller }}, return-nodes]
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {{ include "davit.restricted" . }}
      {{- end }}
      containers:
        - name: uninstall
          image: {{ include "davit.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [--namespace, {{ quote $namespace }}, --daemon-set, {{ $agents }}, uninstall]
          securityContext: {{ include "davit.restricted" . }}
