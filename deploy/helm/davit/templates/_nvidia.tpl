{{- /* Values files written for NVIDIA's device plugin chart. What does not apply is dropped here, and named in the notes. */ -}}

{{- define "davit.isNvidiaImage" -}}
{{- if regexMatch "(^|/)(k8s-device-plugin|gpu-feature-discovery)$" (toString .Values.image.repository) }}true{{ end -}}
{{- end -}}

{{- /* Its tags begin with a v, which davit's do not. Any other was given for davit. */ -}}
{{- define "davit.isNvidiaTag" -}}
{{- if and (include "davit.isNvidiaImage" .) (regexMatch "^v[0-9]+[.]" (toString .Values.image.tag)) }}true{{ end -}}
{{- end -}}

{{- /* The agent needs no GPU runtime, and would wait for ever for one that it is itself to install. */ -}}
{{- define "davit.runtimeClass" -}}
{{- with .Values.runtimeClassName }}{{ if not (regexMatch "^(nvidia|davit)" .) }}{{ . }}{{ end }}{{ end -}}
{{- end -}}

{{- /* Node Feature Discovery's ways to say "has a GPU". It comes with NVIDIA's chart, and the agent finds GPUs itself. */ -}}
{{- define "davit.isDiscoveryLabel" -}}
{{- if regexMatch "^feature[.]node[.]kubernetes[.]io/(pci-(.*_)?10de.*[.]present|cpu-model[.]vendor_id)$" . }}true{{ end -}}
{{- end -}}

{{- define "davit.nodeSelector" -}}
{{- $selector := dict "kubernetes.io/os" "linux" -}}
{{- range $key, $value := .Values.nodeSelector }}
{{- if not (include "davit.isDiscoveryLabel" $key) }}{{ $_ := set $selector $key (toString $value) }}{{ end }}
{{- end -}}
{{- toJson $selector -}}
{{- end -}}

{{- define "davit.affinity" -}}
{{- $affinity := .Values.affinity | default dict | deepCopy -}}
{{- $required := dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" dict $affinity | default dict -}}
{{- range $term := $required.nodeSelectorTerms }}
{{- $kept := list }}
{{- range $term.matchExpressions }}
{{- if not (and (include "davit.isDiscoveryLabel" .key) (has .operator (list "In" "Exists"))) }}{{ $kept = append $kept . }}{{ end }}
{{- end }}
{{- if $term.matchExpressions }}{{ $_ := set $term "matchExpressions" $kept }}{{ end }}
{{- /* Terms are alternatives, so one with no condition left admits every node. */ -}}
{{- if not (or $kept $term.matchFields) }}{{ $_ := unset $affinity.nodeAffinity "requiredDuringSchedulingIgnoredDuringExecution" }}{{ end }}
{{- end -}}
{{- if not $affinity.nodeAffinity }}{{ $_ := unset $affinity "nodeAffinity" }}{{ end -}}
{{- toJson $affinity -}}
{{- end -}}

{{- /* A line for each value that is set and has no effect. */ -}}
{{- define "davit.ignoredValues" -}}
{{- if include "davit.isNvidiaImage" . }}
  image.repository: it is NVIDIA's image, so {{ include "davit.image" . }} is used; set it to where you pushed davit's
{{- end }}
{{- if include "davit.isNvidiaTag" . }}
  image.tag: it is of NVIDIA's image
{{- end }}
{{- if and .Values.runtimeClassName (not (include "davit.runtimeClass" .)) }}
  runtimeClassName: the agent needs none; for pods that name that class, set installHandlers=true
{{- end }}
{{- range $name := list "affinity" "nodeSelector" }}
{{- if and (contains "feature.node.kubernetes.io" (toJson (get $.Values $name))) (not (contains "feature.node.kubernetes.io" (include (print "davit." $name) $))) }}
  {{ $name }}: its labels of Node Feature Discovery, as the agent finds GPUs itself and idles on a node with none
{{- end }}
{{- end }}
{{- range $name, $why := dict
  "legacyDaemonsetAPI" "the cluster has apps/v1"
  "failOnInitError" "the agent waits for a driver"
  "deviceDiscoveryStrategy" "the agent finds the platform"
  "selectorLabelsOverride" "davit has its own labels"
  "allowDefaultNamespace" "any namespace will do"
  "podSecurityContext" "the agent must be privileged"
  "securityContext" "the agent must be privileged"
  "nfd" "davit needs no Node Feature Discovery"
  "mps" "the agent runs the MPS daemons; see sharing.mps"
  "cdi" "the agent has one hook of its own" }}
{{- $value := index $.Values $name }}
{{- if or $value (kindIs "bool" $value) }}
  {{ $name }}: {{ $why }}
{{- end }}
{{- end }}
{{- with omit (.Values.gfd | default dict) "noTimestamp" "sleepInterval" | keys | sortAlpha }}
  gfd.{{ join ", gfd." . }}: the agent writes the labels itself; labels.node=false turns that off
{{- end }}
{{- end -}}
