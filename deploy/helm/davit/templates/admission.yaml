{{- /* The controller makes the certificate, and registers the webhook only while it has something to do. */ -}}
{{- if include "davit.hasAdmission" . }}
{{- $account := printf "%s-controller" (include "davit.name" .) }}
{{- $name := printf "%s-admission" $account }}
{{- $namespace := include "davit.namespace" . }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $account "namespace" $namespace) | toJson }}
{{- $global := dict "name" $name "labels" (include "davit.labels" . | fromYaml) }}
{{- $local := merge (dict "namespace" $namespace) $global }}
apiVersion: v1
kind: Service
metadata: {{ toJson $local }}
spec:
  selector: {{- include "davit.labels" . | nindent 4 }}
    app.kubernetes.io/component: controller
  ports:
    - {name: admission, port: 443, targetPort: admission}
---
apiVersion: v1
kind: Secret
metadata: {{ toJson $local }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $local }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $local }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ toJson $global }}
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [{{ $name }}], verbs: [create, patch, delete]}
  # This role owns the registration, which therefore goes with it.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ $name }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ toJson $global }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ $subjects }}
{{- if (.Values.networkPolicy).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ toJson $local }}
spec:
  podSelector:
    matchLabels: {{- include "davit.labels" . | nindent 6 }}
      app.kubernetes.io/component: controller
  # The API server's address differs by cluster.
  ingress:
    - ports: [{protocol: TCP, port: 9443}]
{{- end }}
{{- end }}
