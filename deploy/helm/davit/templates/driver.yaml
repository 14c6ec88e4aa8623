{{- /* NVIDIA's driver container: a DaemonSet for each image, among which the controller chooses by a node label. */ -}}
{{- $container := (.Values.driver).container | default dict }}
{{- $tags := list }}
{{- if $container.repository }}
{{- range include "davit.pools" . | fromJsonArray }}
{{- $system := .os | default $container.os | required "set driver.container.os to the nodes' system, such as ubuntu22.04" }}
{{- $tags = append $tags (printf "%s-%s" .version $system) }}
{{- end }}
{{- end }}
{{- if and $tags (include "davit.isOpenShift" .) }}
{{- $name := printf "%s-driver" (include "davit.name" .) }}
{{- $metadata := dict "name" $name "namespace" (include "davit.namespace" .) "labels" (include "davit.labels" . | fromYaml)
                      "annotations" (dict "helm.sh/resource-policy" "keep") | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ $metadata }}
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ include "davit.namespace" . }}}]
{{- end }}
{{- range $tag := uniq $tags }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "davit.name" $ }}-driver-{{ replace "." "-" $tag }}
  namespace: {{ include "davit.namespace" $ }}
  labels: {{- include "davit.labels" $ | nindent 4 }}
    app.kubernetes.io/component: driver
  annotations:
    # It must outlast its place in the values: nodes run it until their turn comes, and go back to it after a failure.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    argocd.argoproj.io/compare-options: IgnoreExtraneous
spec:
  selector:
    matchLabels: {{- include "davit.labels" $ | nindent 6 }}
      app.kubernetes.io/component: driver
      app.kubernetes.io/version: {{ quote $tag }}
  # A new pod reloads the module, which only a drained node can bear.
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels: {{- include "davit.labels" $ | nindent 8 }}
        app.kubernetes.io/component: driver
        app.kubernetes.io/version: {{ quote $tag }}
    spec:
      nodeSelector: {davit.dev/driver-container: {{ quote $tag }}}
      affinity:
        # The old container unloads its module as it ends, and the new one must wait for that.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: davit, app.kubernetes.io/component: driver}
      tolerations: [{operator: Exists}]
      priorityClassName: {{ $.Values.priorityClassName | default "" | quote }}
      {{- if include "davit.isOpenShift" $ }}
      serviceAccountName: {{ include "davit.name" $ }}-driver
      {{- end }}
      imagePullSecrets: {{ include "davit.pullSecrets" $ }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostPID: true
      terminationGracePeriodSeconds: 120
      containers:
        - name: driver
          image: {{ printf "%s:%s" $container.repository $tag | quote }}
          imagePullPolicy: {{ $container.pullPolicy | default "IfNotPresent" }}
          command: [nvidia-driver, init]
          env: {{ prepend ($container.env | default list) (dict "name" "NVIDIA_VISIBLE_DEVICES" "value" "void") | toJson }}
          resources: {{ $container.resources | default dict | toJson }}
          securityContext:
            privileged: true
            seLinuxOptions: {level: s0}
          # The container mounts its root last of all. The file tells the agent which image has done so.
          startupProbe:
            exec:
              command:
                - sh
                - -ec
                - test /run/nvidia/driver -ef /; nvidia-smi >/dev/null; echo {{ $tag }} >/run/nvidia/davit-driver-ready
            periodSeconds: 2
            timeoutSeconds: 60
            failureThreshold: 1800
          lifecycle:
            preStop:
              exec: {command: [rm, -f, /run/nvidia/davit-driver-ready]}
          volumeMounts:
            - {name: run-nvidia, mountPath: /run/nvidia, mountPropagation: Bidirectional}
            - {name: fabricmanager, mountPath: /run/nvidia-fabricmanager}
            - {name: topologyd, mountPath: /run/nvidia-topologyd}
            - {name: log, mountPath: /var/log}
            - {name: os-release, mountPath: /host-etc/os-release, readOnly: true}
            - {name: firmware, mountPath: /lib/firmware}
            - {name: firmware-path, mountPath: /sys/module/firmware_class/parameters/path}
      volumes:
        - {name: run-nvidia, hostPath: {path: /run/nvidia, type: DirectoryOrCreate}}
        - {name: fabricmanager, hostPath: {path: /run/nvidia-fabricmanager, type: DirectoryOrCreate}}
        - {name: topologyd, hostPath: {path: /run/nvidia-topologyd, type: DirectoryOrCreate}}
        - {name: log, hostPath: {path: /var/log}}
        - {name: os-release, hostPath: {path: /etc/os-release}}
        - {name: firmware, hostPath: {path: /run/nvidia/driver/lib/firmware, type: DirectoryOrCreate}}
        - {name: firmware-path, hostPath: {path: /sys/module/firmware_class/parameters/path}}
{{- end }}
