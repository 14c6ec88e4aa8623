{{- define "davit.name" -}}
{{- $name := .Values.nameOverride | default .Chart.Name -}}
{{- $full := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $full | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "davit.namespace" -}}
{{- .Values.namespaceOverride | default .Release.Namespace -}}
{{- end -}}

{{- define "davit.labels" -}}
app.kubernetes.io/name: davit
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "davit.image" -}}
{{- with .Values.image -}}
{{- $name := list .registry .repository | compact | join "/" -}}
{{- if .digest }}{{ $name }}@{{ .digest }}{{ else }}{{ $name }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end -}}

{{- define "davit.pullSecrets" -}}
{{- $secrets := list -}}
{{- range .Values.imagePullSecrets }}{{ $secrets = append $secrets (kindIs "string" . | ternary (dict "name" .) .) }}{{ end -}}
{{- toJson $secrets -}}
{{- end -}}

{{- define "davit.configMap" -}}
{{- if and .Values.config.name .Values.config.map }}{{ fail "set config.name or config.map, not both" }}{{ end -}}
{{- if .Values.config.map }}{{ include "davit.name" . }}-configs{{ else }}{{ .Values.config.name }}{{ end -}}
{{- end -}}

{{- /* The Secret with the token for port 9400: the user's, or the chart's own. Empty if there is none. */ -}}
{{- define "davit.tokenSecret" -}}
{{- $metrics := .Values.metrics | default dict -}}
{{- if $metrics.tokenSecret }}{{ $metrics.tokenSecret }}
{{- else if dig "createToken" true $metrics }}{{ include "davit.name" . }}-metrics-token{{ end -}}
{{- end -}}
