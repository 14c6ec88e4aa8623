#!/usr/bin/env bats
# The chart under the rules of GKE and Talos, and with values written for NVIDIA's. Later tests build on earlier ones.
#   node1: 4 L4, with /var/lib/davit noexec
# shellcheck disable=SC2016 # the inner shell or jq expands it
source "$BATS_TEST_DIRNAME/lib.bash"
source "$BATS_TEST_DIRNAME/cluster.bash"

THEIRS=$BATS_FILE_TMPDIR/theirs.yaml

setup_file() {
  "$REPO/scripts/image.sh" >/dev/null
  cat >"$BATS_FILE_TMPDIR/admission.yaml" <<Y
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: baseline}
      exemptions: {namespaces: [kube-system]}
Y
  cat >"$THEIRS" <<Y
image: {repository: mirror.test/nvidia/k8s-device-plugin, tag: v0.17.0}
legacyDaemonsetAPI: false
runtimeClassName: nvidia
nfd: {master: {config: {extraLabelNs: [nvidia.com]}}}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: feature.node.kubernetes.io/pci-10de.present, operator: In, values: ["true"]}]
        - matchExpressions: [{key: nvidia.com/gpu.present, operator: In, values: ["true"]}]
Y
  ADMISSION=$BATS_FILE_TMPDIR/admission.yaml "$HERE/cluster-up.sh" 3>&-
  equip node1 l4x4
  box node1 sh -ec 'mkdir -p /var/lib/davit /home/kubernetes; mount -t tmpfs -o noexec state /var/lib/davit
    mount -t tmpfs home /home/kubernetes; mkdir /home/kubernetes/bin'
  kc label node node1 cloud.google.com/gke-accelerator=nvidia-l4
}

teardown_file() { [[ ${KEEP_CLUSTER:-} ]] || cluster_down; }
teardown() { kc delete pods -A -l test=yes --wait=false >/dev/null; }

doctor() { box cp "$REPO/build/bin/davit" doctor --cluster; }
doctor_says() { doctor | grep -F -- "$1"; }
rendered() { box cp helm template davit "$CHART" -n davit --kube-version 1.33.0 "$@"; }
install_theirs() { box cp helm upgrade --install davit "$CHART" -n davit --create-namespace -f "$THEIRS" --set image.tag=dev "$@"; }

@test "before an install, doctor gives the values that the nodes call for" {
  kc taint node node1 sku=gpu:NoSchedule
  run -0 doctor
  says '{"key":"sku","operator":"Exists"}'
}

@test "Helm succeeds with NVIDIA's values and names those that it ignores, and doctor leads to each reason that no agent runs" {
  run -0 install_theirs
  for value in image.repository legacyDaemonsetAPI runtimeClassName affinity nfd; do says "  $value: "; done
  says "davit doctor --cluster"
  eventually doctor_says "node1: it has the taint sku=gpu:NoSchedule"
  kc taint node node1 sku-
  eventually doctor_says "violates PodSecurity"
  run -1 doctor
  box cp sh -c "$(grep -oP 'run: \Kkubectl label.*' <<<"$output")"
  kc -n davit rollout restart daemonset davit-node
  eventually offers node1 4
  eventually doctor
}

@test "the programs and the store go where they can run, and a pod gets its GPU" {
  box node1 test -x /home/kubernetes/bin/davit/bin/davit-runtime
  pod job node1 1 && ready job
  has_own job 1
}

@test "without the chart's quota the critical class is refused, and doctor says so" {
  kc -n davit delete resourcequota davit-critical-pods
  kc -n davit delete pod -l app.kubernetes.io/component=node
  eventually doctor_says "insufficient quota"
}

@test "thousands of replicas, and a pod's labels on its series" {
  values --set sharing.timeSlicing.replicas=12288,metrics.podUID=true --set-json 'metrics.podLabels=["^te"]' \
    --set 'podLabels.team=gpu,extraEnv[0].name=GFD_NO_TIMESTAMP,extraEnv[0].value=true,networkPolicy.enabled=true'
  same "$(agent_of node1 .metadata.labels.team)" gpu
  eventually offers node1 49152
  eventually labelled node1 nvidia.com/gfd.timestamp absent
  pod many node1 8000 '.metadata.labels.other = "x"' && ready many
  labelled_series() { page node1 /metrics | grep '^DCGM_FI_DEV_GPU_TEMP.*pod="many",pod_uid="[^"]*",test="yes"}'; }
  eventually labelled_series
}

@test "with devicePlugin.enabled=false the node is labelled and offers nothing" {
  values --set devicePlugin.enabled=false
  eventually offers node1 0
  eventually labelled node1 nvidia.com/gpu.count 4
  eventually doctor
}

@test "on OpenShift the privileged pods may use its constraint, and the others name no user" {
  local flags=(--set 'repair.enabled=true,driver.container.repository=r,driver.container.os=rhcos4' --set-string driver.version=570.1)
  run -0 rendered "${flags[@]}" --api-versions security.openshift.io/v1
  same "$(grep -c 'securitycontextconstraints.*privileged.*use' <<<"$output")" 2
  says "serviceAccountName: davit-driver"
  never_says runAsUser
  kc apply --dry-run=server -f - <<<"$output"
  run -0 rendered "${flags[@]}"
  says '"runAsUser":65534'
  never_says openshift
}
