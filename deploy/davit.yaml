# Generated from deploy/helm/davit by scripts/manifest.sh. Set the image before you apply it.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: davit-node
  namespace: kube-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/instance: "davit"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-node
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/instance: "davit"
rules:
  # To follow its Node's labels, and to write its own. RBAC cannot say "its own Node"; the admission policy does.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  # For the condition GPUHealthy and nvidia.com/gpumem.
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # To read what a pod asks for, and to tell it that its GPU is failing or that it is over its cap.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-node
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/instance: "davit"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-node}
subjects: [{"kind":"ServiceAccount","name":"davit-node","namespace":"kube-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: davit-node
  namespace: kube-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/instance: "davit"
rules:
  # To tell, as it stops, an uninstall from an upgrade.
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [davit-node], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: davit-node
  namespace: kube-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/instance: "davit"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: davit-node}
subjects: [{"kind":"ServiceAccount","name":"davit-node","namespace":"kube-system"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: davit-node
  namespace: kube-system
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/instance: "davit"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: davit
      app.kubernetes.io/instance: "davit"
      app.kubernetes.io/component: node
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {"maxUnavailable":"10%"}
  template:
    metadata:
      labels: {"app.kubernetes.io/component":"node","app.kubernetes.io/instance":"davit","app.kubernetes.io/name":"davit"}
      annotations: {}
    spec:
      serviceAccountName: davit-node
      priorityClassName: "system-node-critical"
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      affinity: {}
      tolerations: [{"key":"CriticalAddonsOnly","operator":"Exists"},{"key":"nvidia.com/gpu","operator":"Exists"},{"key":"davit.dev/upkeep","operator":"Exists"},{"key":"davit.dev/unvalidated","operator":"Exists"}]
      enableServiceLinks: false
      # The API server's name must resolve before the cluster's own DNS is up.
      dnsPolicy: Default
      # To see which stored drivers containers still have mounted, and to use the host's /proc.
      hostPID: true
      containers:
        - name: davit-node
          image: "localhost/davit:dev"
          imagePullPolicy: IfNotPresent
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: DAEMON_SET, value: "davit-node"}
            - {name: FALLBACK_STRATEGIES, value: "named,single"}
            - {name: HOST_ROOT, value: "/host"}
            - {name: METRICS_CONFIG, value: "{\"createToken\":false}"}
            - {name: POD_NAMESPACE, value: "kube-system"}
            - {name: STATUS_ANONYMOUS, value: "devices"}
          ports:
            - {name: status, containerPort: 9400}
          livenessProbe:
            httpGet: {path: /healthz, port: status}
            periodSeconds: 60
            timeoutSeconds: 10
          startupProbe:
            httpGet: {path: /healthz, port: status}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: status}
            timeoutSeconds: 5
          resources: {"requests":{"cpu":"5m","memory":"32Mi"}}
          securityContext:
            # Nothing less lets a pod open GPUs that no device plugin has given it, which NVML must.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            # The driver may be anywhere on the host, and a driver container may mount it later.
            - {name: host, mountPath: /host, mountPropagation: HostToContainer}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: davit-node
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/instance: "davit"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: is-agent
      expression: request.userInfo.username == "system:serviceaccount:kube-system:davit-node"
  variables:
    - name: both
      expression: "[[object, oldObject], [oldObject, object]]"
  validations:
    - message: davit-node may change only the node that it runs on
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]) == [object.metadata.name]
    - message: davit-node may change only GPU labels
      expression: >-
        variables.both.all(n, n[0].metadata.?labels.orValue({}).all(key,
          key.startsWith("davit.dev/") && !(key in ["davit.dev/driver-container", "davit.dev/skip-upkeep"]) ||
          key.matches("^nvidia[.]com/(cuda|gfd|gpu|mig|mps|vgpu)[.-]") &&
          !key.matches("^nvidia[.]com/(gpu[.]deploy|gpu-driver|mig[.]config$)") ||
          n[1].metadata.?labels[?key] == optional.of(n[0].metadata.labels[key])))
    - message: davit-node may change only its own annotations
      expression: >-
        variables.both.all(n, n[0].metadata.?annotations.orValue({}).all(key,
          key.startsWith("davit.dev/") && !(key in ["davit.dev/upkeep", "davit.dev/retry"]) ||
          n[1].metadata.?annotations[?key] == optional.of(n[0].metadata.annotations[key])))
    - message: davit-node may change only the taint nvidia.com/gpu
      expression: >-
        variables.both.all(n, n[0].spec.?taints.orValue([]).all(taint,
          taint.key == "nvidia.com/gpu" && taint.effect == "NoSchedule" || taint in n[1].spec.?taints.orValue([])))
    - message: davit-node may change only GPU amounts and its own condition in the status
      expression: >-
        request.?subResource.orValue("") != "status" ||
        variables.both.all(n, n[0].status.all(field, field == "conditions" ?
          n[0].status.conditions.all(c, c.type == "GPUHealthy" || c in n[1].status.?conditions.orValue([])) :
          field in ["capacity", "allocatable"] ?
          n[0].status[field].all(key, key.matches("^(nvidia[.]com/gpu(mem|cores)|davit[.]dev/)") ||
            n[1].status[?field][?key] == optional.of(n[0].status[field][key])) :
          n[1].status[?field] == optional.of(n[0].status[field])))
    - message: davit-node may change only labels, annotations and taints
      expression: >-
        object.spec.?unschedulable == oldObject.spec.?unschedulable && object.spec.?podCIDRs == oldObject.spec.?podCIDRs &&
        object.spec.?providerID == oldObject.spec.?providerID &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: davit-node
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/instance: "davit"
spec:
  policyName: davit-node
  validationActions: [Deny]
