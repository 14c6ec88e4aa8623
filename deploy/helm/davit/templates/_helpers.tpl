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
{{- $image := deepCopy .Values.image -}}
{{- if include "davit.isNvidiaTag" . }}{{ $_ := unset $image "tag" }}{{ end -}}
{{- if include "davit.isNvidiaImage" . }}{{ $_ := set $image "repository" "localhost/davit" }}{{ end -}}
{{- $name := list $image.registry $image.repository | compact | join "/" -}}
{{- if $image.digest }}{{ $name }}@{{ $image.digest }}{{ else }}{{ $name }}:{{ $image.tag | default .Chart.AppVersion }}{{ end -}}
{{- end -}}

{{- /* The labels of a pod of that component: (list . COMPONENT). The user's cannot change what selects it. */ -}}
{{- define "davit.podLabels" -}}
{{- $labels := include "davit.labels" (first .) | fromYaml | merge (dict "app.kubernetes.io/component" (last .)) -}}
{{- range $key, $value := (first .).Values.podLabels }}{{ if not (hasKey $labels $key) }}{{ $_ := set $labels $key (toString $value) }}{{ end }}{{ end -}}
{{- toJson $labels -}}
{{- end -}}

{{- define "davit.isOpenShift" -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true{{ end -}}
{{- end -}}

{{- /* For a container that needs no privilege. OpenShift picks its user, and refuses any other. */ -}}
{{- define "davit.restricted" -}}
{{- $context := dict "runAsNonRoot" true "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true
                     "capabilities" (dict "drop" (list "ALL")) "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- if not (include "davit.isOpenShift" .) }}{{ $_ := set $context "runAsUser" 65534 }}{{ end -}}
{{- toJson $context -}}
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
