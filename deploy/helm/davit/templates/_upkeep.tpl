{{- /* Each pool's driver version and system, as a JSON list. */ -}}
{{- define "davit.pools" -}}
{{- $driver := .Values.driver | default dict -}}
{{- $pools := $driver.pools | default list -}}
{{- with $driver.version }}{{ $pools = append $pools (dict "version" .) }}{{ end -}}
{{- if and $pools (not $driver.installCommand) (not ($driver.container).repository) -}}
{{- fail "a driver version needs driver.container.repository or driver.installCommand" -}}
{{- end -}}
{{- toJson $pools -}}
{{- end -}}

{{- define "davit.hasMaintenance" -}}
{{- if or (include "davit.pools" . | fromJsonArray) (.Values.repair).enabled (.Values.repair).startupTaint }}true
{{- else if lookup "apps/v1" "Deployment" (include "davit.namespace" .) (printf "%s-controller" (include "davit.name" .)) -}}
{{- /* An upgrade that turns all work off keeps the controller while it has a node to return. */ -}}
{{- range (lookup "v1" "Node" "" "").items }}{{ range .spec.taints }}{{ if has .key (list "davit.dev/upkeep" ($.Values.repair).taintKey) }}true{{ end }}{{ end }}{{ end -}}
{{- end -}}
{{- end -}}

{{- /* A ConfigMap of the user's may turn caps on at any time, so the controller stands ready to register the webhook. */ -}}
{{- define "davit.hasAdmission" -}}
{{- $admission := .Values.admission | default dict -}}
{{- $mayCap := or .Values.sharing.memoryCaps.enabled .Values.config.name (list .Values.config.map .Values.extraEnv | toJson | lower | regexMatch "memory_?caps") -}}
{{- if kindIs "bool" $admission.enabled | ternary $admission.enabled (or $mayCap $admission.podDefaults) }}true{{ end -}}
{{- end -}}
{{- define "davit.hasController" -}}
{{- if or (include "davit.hasMaintenance" .) (include "davit.hasAdmission" .) (.Values.idle).namespaces }}true{{ end -}}
{{- end -}}
{{- /* What works on a node must be able to start there while the node is out of service. */ -}}
{{- define "davit.ownTolerations" -}}
{{- $tolerations := list -}}
{{- range list "davit.dev/upkeep" "davit.dev/unvalidated" (.Values.repair).taintKey (.Values.repair).startupTaintKey | compact | uniq }}
{{- $tolerations = append $tolerations (dict "key" . "operator" "Exists") }}
{{- end -}}
{{- toJson $tolerations -}}
{{- end -}}

{{- define "davit.tolerations" -}}
{{- concat (.Values.tolerations | default list) (include "davit.ownTolerations" . | fromJsonArray) | toJson -}}
{{- end -}}

{{- /* With its default, which `helm upgrade --reuse-values` does not take from this chart. */ -}}
{{- define "davit.controllerPriority" -}}
{{- dig "priorityClassName" "system-cluster-critical" .Values.controller | default "" -}}
{{- end -}}
