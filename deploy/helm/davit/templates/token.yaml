{{- if and (include "davit.tokenSecret" .) (not (.Values.metrics).tokenSecret) }}
{{- $name := include "davit.tokenSecret" . }}
{{- $present := lookup "v1" "Secret" (include "davit.namespace" .) $name | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ include "davit.namespace" . }}
  labels: {{- include "davit.labels" . | nindent 4 }}
data:
  # Good only for the agents' port 9400.
  token: {{ dig "data" "token" (randAlphaNum 48 | b64enc) $present }}
{{- end }}
