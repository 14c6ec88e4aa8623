{{- if include "davit.hasController" . }}
{{- $name := printf "%s-controller" (include "davit.name" .) }}
{{- $namespace := include "davit.namespace" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- include "davit.labels" . | nindent 4 }}
    app.kubernetes.io/component: controller
data:
  repair: {{ .Values.repair | default dict | toYaml | toJson }}
  driver: {{ .Values.driver | default dict | toYaml | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- include "davit.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {{- include "davit.labels" . | nindent 6 }}
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels: {{ include "davit.podLabels" (list . "controller") }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ include "davit.controllerPriority" . | quote }}
      imagePullSecrets: {{ include "davit.pullSecrets" . }}
      nodeSelector: {{ merge (dict) .Values.controller.nodeSelector (dict "kubernetes.io/os" "linux") | toJson }}
      tolerations: {{ concat .Values.controller.tolerations (include "davit.tolerations" . | fromJsonArray) | toJson }}
      affinity:
        # Away from the nodes that it reboots, and from its twin.
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              preference:
                matchExpressions: [{key: nvidia.com/gpu.count, operator: DoesNotExist}]
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: davit, app.kubernetes.io/component: controller}
      enableServiceLinks: false
      dnsPolicy: Default
      containers:
        - name: davit-controller
          image: {{ include "davit.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/bin/davit-controller, --namespace, {{ quote $namespace }}, --name, {{ $name }}]
          {{- $arguments := list }}
          {{- if include "davit.hasAdmission" . }}{{ $arguments = append $arguments ((.Values.admission).podDefaults | empty | ternary "--admission" "--pod-defaults") }}{{ end }}
          {{- if (.Values.idle).namespaces }}{{ $arguments = append $arguments (toJson .Values.idle | printf "--idle-config=%s") }}{{ end }}
          args: {{ toJson $arguments }}
          {{- if include "davit.hasAdmission" . }}
          ports:
            - {name: admission, containerPort: 9443}
          readinessProbe:
            tcpSocket: {port: admission}
            periodSeconds: 2
          {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          resources: {{ toJson .Values.controller.resources }}
          securityContext: {{ include "davit.restricted" . }}
{{- end }}
