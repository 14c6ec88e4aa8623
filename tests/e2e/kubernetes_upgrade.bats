#!/usr/bin/env bats
# helm upgrade from the last release, whose agents and controller leave their state behind. Later tests build on earlier ones.
#   node1: 4 L4, of which GPU 3 goes to DRA    node2: 4 L4, with caps
# shellcheck disable=SC2016 # the inner shell or jq expands it
source "$BATS_TEST_DIRNAME/lib.bash"
source "$BATS_TEST_DIRNAME/cluster.bash"
source "$BATS_TEST_DIRNAME/claims.bash"
source "$BATS_TEST_DIRNAME/upkeep.bash"
source "$REPO/scripts/tools.sh"

RELEASE=$CACHE/release
install() {
  values --set config.name=configs,dra.enabled=true,repair.enabled=true,repair.notice=1s,repair.releaseTimeout=5s \
    --set 'repair.rebootCommand={stand-in-reboot}' "$@"
}

setup_file() {
  "$REPO/scripts/image.sh" >/dev/null
  "$HERE/cluster-up.sh" 3>&-
  "$HERE/node-up.sh" 2 3>&-
  for node in node1 node2; do
    upkeep_node $node l4x4
    box $node ctr -n k8s.io images import "$RELEASE/build/dist/davit-image.tar" >/dev/null
  done
  kc create namespace davit
  kc -n davit create configmap configs
  configure default 'version: v1'
  configure caps 'sharing: {memoryCaps: {enabled: true, devices: [0, 1]}}'
  kc label node node1 davit.dev/dra-devices=3
  kc label node node2 davit.dev/dra-devices=none nvidia.com/device-plugin.config=caps
  CHART=$RELEASE/deploy/helm/davit IMAGE_TAG=release install
}

teardown_file() { [[ ${KEEP_CLUSTER:-} ]] || cluster_down; }
teardown() { [[ ${BATS_TEST_COMPLETED:-} ]] || explain_upkeep; }

capped() { pod "$1" node2 1 "c.resources.limits[\"nvidia.com/gpumem\"] = \"$2\""; }
cap_of() { kc exec "$1" -- nvidia-smi --query-gpu=memory.total; }

@test "the last release has capped pods, a prepared claim, and a repair that waits for a pod" {
  eventually offers node2 45268 gpumem
  capped first 15000 && ready first
  capped second 15000
  eventually publishes gpu-3
  claiming claimed gpu
  pod hurt node1 1 '.metadata.labels.job = "hurt"'
  ready second claimed hurt
  same "$(gpus_in first) $(gpus_in second) $(gpus_in claimed)" "0 1 3"

  kc create poddisruptionbudget hurt --selector job=hurt --min-available 1
  sim node1 set --gpu "$(allocated_to hurt)" --xid 119
  eventually announced node1 EvictionBlocked "default/hurt stays for now"
  same "$(agent_of node1 '.spec.containers[0].image')" localhost/davit:release
}

@test "after the upgrade each pod keeps its GPU and its cap, and their room is still taken" {
  local order && order=$(noted node1 upkeep .order.id)
  install --set repair.evictBarePods=true
  kc -n davit rollout status deployment/davit-controller --timeout 90s
  same "$(agent_of node1 '.spec.containers[0].image')" localhost/davit:dev
  same "$(noted node1 upkeep .order.id)" "$order"
  eventually offers node1 2
  publishes gpu-3

  for name in first claimed; do restart_container $name; done
  same "$(gpus_in first) $(cap_of first) $(gpus_in second) $(gpus_in claimed) $(restarts second)" "0 15000 1 3 0"
  capped waiting 10000
  eventually told waiting "the GPUs here have 7634 MiB and 100%, 7634 MiB and 100% left"
  kc delete pod second
  ready waiting
  same "$(gpus_in waiting)" 1
}

@test "the new controller ends the repair, and the new agent clears away the claim" {
  kc delete poddisruptionbudget hurt
  eventually announced node1 RepairDone "the reset of"
  is_gone hurt
  eventually in_service node1 3
  called node1 ""
  end_claims
  eventually nothing_is_left
}
