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

{{- define "davit.hasController" -}}
{{- if or (include "davit.pools" . | fromJsonArray) (.Values.repair).enabled (.Values.repair).startupTaint }}true
{{- else if lookup "apps/v1" "Deployment" (include "davit.namespace" .) (printf "%s-controller" (include "davit.name" .)) -}}
{{- /* An upgrade that turns all work off keeps the controller while it has a node to return. */ -}}
{{- range (lookup "v1" "Node" "" "").items }}{{ range .spec.taints }}{{ if has .key (list "davit.dev/upkeep" ($.Values.repair).taintKey) }}true{{ end }}{{ end }}{{ end -}}
{{- end -}}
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
