#!/usr/bin/env bats
# The whole loop of a repair, with real pods. Later tests build on earlier ones.
#   node1: 4 L4    node2: 8 A100 on NVSwitch, the last with MIG
# shellcheck disable=SC2016 # the inner shell or jq expands it
source "$BATS_TEST_DIRNAME/lib.bash"
source "$BATS_TEST_DIRNAME/cluster.bash"
source "$BATS_TEST_DIRNAME/upkeep.bash"

# repair [KEY=VALUE,...]
repair() {
  values --set repair.enabled=true,repair.startupTaint=true,repair.notice=1s,repair.releaseTimeout=5s,repair.evictBarePods=true \
    --set 'repair.rebootCommand={stand-in-reboot},controller.replicas=2,migStrategy=mixed' ${1:+--set "$1"}
}

setup_file() {
  "$REPO/scripts/image.sh" >/dev/null
  "$HERE/cluster-up.sh" 3>&-
  "$HERE/node-up.sh" 2 3>&-
  upkeep_node node1 l4x4
  upkeep_node node2 a100x8
  kc taint node node1 node2 davit.dev/unvalidated:NoSchedule
  sim node2 set --gpu 1 --fault miscompute
  repair
}

teardown_file() { [[ ${KEEP_CLUSTER:-} ]] || cluster_down; }
teardown() { [[ ${BATS_TEST_COMPLETED:-} ]] || explain_upkeep; }

leader() { kc -n davit get lease davit-controller -o 'jsonpath={.spec.holderIdentity}'; }
on_node() { local node=$1 && shift && box "$node" /var/lib/davit/bin/davit "$@"; }

@test "validation lifts a new node's startup taint, unless a GPU fails it" {
  eventually in_service node1 4
  eventually announced node2 ValidationFailed "$(gpu_uuid node2 1)"
  tainted node2 davit.dev/unvalidated
  run -1 davit_cli driver status
  [[ $output =~ node2\ .*\ failed ]]

  sim node2 set --gpu 1 --fault none
  on_node node2 health clear "$(gpu_uuid node2 1)"
  kc annotate node node2 davit.dev/retry=true
  eventually in_service node2 8
}

@test "a dry run names the pods and touches nothing" {
  repair repair.dryRun=true
  pod hurt node1 1 '.spec.volumes = [{name: "notice", downwardAPI: {items: [{path: "evict-at",
      fieldRef: {fieldPath: "metadata.annotations[\u0027davit.dev/evict-at\u0027]"}}]}}]
    | c.volumeMounts = [{name: "notice", mountPath: "/davit"}] | .metadata.labels.job = "hurt"'
  pod beside node1 1 '.metadata.labels.job = "other"'
  pod plain node2 0 '.metadata.labels.job = "other"'
  ready hurt beside plain
  sim node1 set --gpu "$(allocated_to hurt)" --xid 119
  eventually announced node1 RepairDryRun "it would evict default/hurt"
  tainted node1 ""
  in_phase node1 null
  eventually offers node1 3
}

@test "a pod with no controller is waited for and named" {
  repair repair.evictBarePods=false
  eventually announced node1 RepairWaits "waits for default/hurt (no controller)"
  run ! announced hurt EvictionNotice ""
  kc exec hurt -- true
}

@test "a job is given notice, and a pause takes it back" {
  repair repair.notice=1h
  eventually kc exec hurt -- grep -E '^20.*Z$' /davit/evict-at
  announced hurt EvictionNotice "davit will evict this pod at"
  tainted node1 davit.dev/upkeep
  same "$(cordoned node1)" false
  local agent && agent=$(agent_of node1 .metadata.name)

  repair repair.paused=true
  eventually announced node1 RepairWaits "repair.paused is set"
  tainted node1 ""
  same "$(kc get pod hurt -o json | jq '.metadata.annotations["davit.dev/evict-at"]')" null
  same "$(agent_of node1 .metadata.name)" "$agent"
}

@test "a disruption budget holds the eviction, and the cluster's budget the next node" {
  kc create poddisruptionbudget hurt --selector job=hurt --min-available 1
  repair
  eventually announced node1 EvictionBlocked "default/hurt stays for now"
  kc cordon node2
  kc taint node node2 theirs:NoSchedule
  sim node2 set --gpu 2 --xid 79
  eventually announced node2 RepairWaits "repair.maxUnavailable allows 1 node"
  kc exec hurt -- true
  called node2 ""
}

@test "an agent can neither write the controller's state nor have another node's pod evicted" {
  local token patch
  token=$(kc -n davit create token davit-node --bound-object-kind Pod --bound-object-name "$(agent_of node1 .metadata.name)")
  same "$(patch_node_as "$token" node1 '{"metadata": {"annotations": {"davit.dev/report": ""}}}')" 200
  for patch in '"annotations": {"davit.dev/upkeep": null}' '"annotations": {"davit.dev/retry": ""}' \
    '"labels": {"davit.dev/driver-container": "550.1-x"}'; do
    run patch_node_as "$token" node1 "{\"metadata\": {$patch}}"
    says "davit-node may change only"
  done
  run -1 kc --as system:serviceaccount:davit:davit-node auth can-i create pods --subresource eviction
  run -1 box cp sh -c 'kubectl --as system:serviceaccount:davit:davit-controller get --raw /api/v1/namespaces/davit/secrets'
  run box cp curl -sS --cacert "$STATE/pki/ca.crt" -X PATCH -H "Authorization: Bearer $(kc -n davit create token davit-controller)" \
    -H 'Content-Type: application/json-patch+json' -d '[{"op": "replace", "path": "/spec/containers/0/image", "value": "x"}]' \
    "https://10.200.0.1:6443/api/v1/namespaces/default/pods/plain?dryRun=All"
  says "davit-controller may change only the annotation"

  kc create poddisruptionbudget all --selector job=other --min-available 2
  # The agent is frozen, so that the forged report stands. The notice to `beside` shows that it was believed.
  local pid && pid=$(box node1 pgrep -x davit-node)
  box node1 kill -STOP "$pid"
  kc annotate --overwrite node node1 "davit.dev/report=$(noted node1 report '.pods += ["default/plain", "default/beside"] | tojson')"
  eventually announced node1 EvictionBlocked "default/beside stays for now"
  box node1 kill -CONT "$pid"
  eventually announced beside EvictionWithdrawn "after all"
  run ! announced plain EvictionNotice ""
  kc delete poddisruptionbudget all
}

@test "with the leader and the agent killed, one GPU is reset and only its pod goes" {
  local first && first=$(leader)
  kc -n davit delete pod "$first" "$(agent_of node1 .metadata.name)" --wait=false
  kc delete poddisruptionbudget hurt
  eventually announced node1 RepairDone "the reset of"
  [[ $(leader) != "$first" ]]
  is_gone hurt
  eventually in_service node1 4
  has_own beside 1
  same "$(restarts beside)" 0
  called node1 ""
}

@test "a GPU off the bus has its node drained and rebooted once, and another's cordon and taint stay" {
  eventually announced node2 RepairDone "the reboot for $(gpu_uuid node2 2)"
  called node2 reboot
  is_gone plain
  same "$(cordoned node2)" true
  tainted node2 "node.kubernetes.io/unschedulable theirs"
  kc uncordon node2
  kc taint node node2 theirs-
  eventually in_service node2 8
}

@test "MIG instances come back after a reset" {
  on_node node2 mig apply -f - <<<'{version: v1, mig-configs: {one: [{devices: [7], mig-enabled: true, mig-devices: {1g.10gb: 7}}]}}'
  eventually offers node2 7 mig-1g.10gb
  forget_events
  sim node2 set --gpu 7 --xid 119
  eventually announced node2 RepairDone "the reset of"
  eventually offers node2 7 mig-1g.10gb
  called node2 reboot
}

@test "with too many nodes failing, none is drained" {
  repair repair.maxFailing=1,repair.paused=true
  sim node1 set --gpu "$((($(allocated_to beside) + 1) % 4))" --xid 120
  sim node2 set --gpu 5 --xid 120
  needs_reset() { [[ $(noted "$1" report .need) == reset ]]; }
  eventually needs_reset node1
  eventually needs_reset node2
  forget_events
  repair repair.maxFailing=1
  eventually announced node2 RepairWaits repair.maxFailing
  tainted node1 ""
  tainted node2 ""
  repair
  eventually in_service node1 4
  eventually in_service node2 7
}

@test "a reset that a stray process blocks becomes a reboot" {
  forget_events
  pod slow node2 0 '.metadata.labels.job = "slow"' && ready slow
  kc create poddisruptionbudget slow --selector job=slow --min-available 1
  box_daemon node2 stray env CUDA_VISIBLE_DEVICES=4 "$REPO/build/lib/davit-sim/gpu-load" plain=100 hold 3>&-
  eventually grep holding "$STATE/node2/log/stray.log"
  sim node2 set --gpu 4 --xid 119
  eventually announced node2 RepairFailed gpu-load
  eventually announced node2 EvictionBlocked default/slow
  box node2 sh -c 'kill $(pgrep -x gpu-load)'
  kc delete poddisruptionbudget slow
  eventually announced node2 RepairDone "the reboot for $(gpu_uuid node2 4)"
  called node2 reboot,reboot
  eventually in_service node2 7
}

@test "a GPU that a reset does not cure stays out, and the others serve" {
  kc delete pod beside
  sim node1 set --gpu 3 --fault miscompute --survives reset --xid 119
  eventually announced node1 RepairFailed "failed validation after a reset"
  eventually in_service node1 3
  run on_node node1 health
  says needs-person
}

@test "an upgrade that turns repair off, and an uninstall, both return a node that is being drained" {
  pod last node2 1 && ready last
  repair repair.notice=1h
  sim node2 set --gpu "$(allocated_to last)" --xid 79
  is_cordoned() { [[ $(cordoned node2) == "$1" ]]; }
  eventually is_cordoned true
  values
  eventually is_cordoned false
  repair repair.notice=1h
  eventually is_cordoned true
  box cp helm uninstall davit -n davit --wait
  same "$(cordoned node2) $(taints node2)" "false "
  kc exec last -- true
}
