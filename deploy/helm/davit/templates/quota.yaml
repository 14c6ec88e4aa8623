{{- /* GKE admits a pod of the critical classes outside kube-system only where a quota names them. */ -}}
{{- $classes := list }}
{{- range list .Values.priorityClassName (include "davit.controllerPriority" .) }}
{{- if has . (list "system-node-critical" "system-cluster-critical") }}{{ $classes = append $classes . | uniq }}{{ end }}
{{- end }}
{{- if and $classes (ne (include "davit.namespace" .) "kube-system") }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "davit.name" . }}-critical-pods
  namespace: {{ include "davit.namespace" . }}
  labels: {{- include "davit.labels" . | nindent 4 }}
spec:
  hard: {pods: 100k}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: {{ toJson $classes }}}]
{{- end }}
