{{- $name := printf "%s-node" (include "davit.name" .) }}
{{- $namespace := include "davit.namespace" . }}
{{- $labels := include "davit.labels" . | fromYaml }}
{{- $metrics := .Values.metrics | default dict }}
{{- $monitor := $metrics.serviceMonitor | default dict }}
{{- $rules := $metrics.rules | default dict }}
{{- $dashboard := $metrics.dashboard | default dict }}
{{- $agents := merge (dict "app.kubernetes.io/component" "node") $labels }}
{{- if $monitor.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{ toJson $agents }}
spec:
  clusterIP: None
  # An agent that is not ready has the most to tell.
  publishNotReadyAddresses: true
  selector: {{ toJson $agents }}
  ports:
    - {name: status, port: 9400, targetPort: status}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{ merge (dict) ($monitor.labels | default dict) $labels | toJson }}
spec:
  selector:
    matchLabels: {{ toJson $agents }}
  endpoints:
    - port: status
      interval: {{ $monitor.interval | default "30s" }}
      # So that `namespace`, `pod` and `container` are the tenant's.
      honorLabels: {{ dig "honorLabels" true $monitor }}
      {{- if $metrics.tlsSecret }}
      scheme: https
      {{- $own := dict "serverName" (printf "%s.%s.svc" $name $namespace)
                       "ca" (dict "secret" (dict "name" $metrics.tlsSecret "key" "ca.crt")) }}
      tlsConfig: {{ $monitor.tlsConfig | default $own | toJson }}
      {{- end }}
      {{- with include "davit.tokenSecret" . }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- end }}
      relabelings:
        # A node's series then outlive its agent's pod.
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        {{- if dig "honorLabels" true $monitor }}
        # Or a GPU that nobody holds would seem to be the agent's.
        - {action: labeldrop, regex: namespace|pod|container}
        {{- end }}
        {{- range $monitor.relabelings }}
        - {{ toJson . }}
        {{- end }}
      metricRelabelings: {{ $monitor.metricRelabelings | default list | toJson }}
{{- end }}
{{- if $rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{ merge (dict) ($rules.labels | default dict) $labels | toJson }}
spec: {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ $namespace }}
  labels: {{ merge (dict) ($dashboard.labels | default (dict "grafana_dashboard" "1")) $labels | toJson }}
data:
  davit.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
