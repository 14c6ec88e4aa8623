{{- if .Values.rbac.ownNodeOnly }}
{{- $name := printf "%s-node" (include "davit.name" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "davit.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: is-agent
      expression: request.userInfo.username == "system:serviceaccount:{{ include "davit.namespace" . }}:{{ $name }}"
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
  name: {{ $name }}
  labels: {{- include "davit.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
