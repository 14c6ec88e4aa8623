{{- if (.Values.networkPolicy).enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "davit.name" . }}
  namespace: {{ include "davit.namespace" . }}
  labels: {{- include "davit.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "davit.labels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with no peer would admit everybody. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - {from: {{ toJson . }}, ports: [{protocol: TCP, port: 9400}]}
  {{- end }}
  # The API server's address and port differ by cluster, and a driver container fetches packages.
  egress: [{}]
{{- end }}
