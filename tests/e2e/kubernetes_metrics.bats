#!/usr/bin/env bats
# Metrics of real pods, and davit top over a cluster. Later tests build on earlier ones.
#   node1: 8 H100: 0 time-sliced, 7 in MIG mode    node2: 4 L4, 0 with caps
# shellcheck disable=SC2016 # jq expands it
source "$BATS_TEST_DIRNAME/lib.bash"
source "$BATS_TEST_DIRNAME/cluster.bash"
source "$BATS_TEST_DIRNAME/metrics.bash"

MEMORY=davit_container_gpu_memory_used_bytes USE=davit_container_gpu_utilization_ratio
FLAGS=(--set "config.name=configs,health.interval=1s")

setup_file() {
  "$REPO/scripts/image.sh" >/dev/null
  "$HERE/cluster-up.sh" 3>&-
  "$HERE/node-up.sh" 2 3>&-
  equip node1 h100x8
  equip node2 l4x4
  kc create namespace davit
  kc -n davit create configmap configs
  configure default '{version: v1}'
  configure shared '
flags: {migStrategy: mixed}
sharing:
  timeSlicing: {renameByDefault: true, resources: [{name: nvidia.com/gpu, devices: [0], replicas: 4}]}
mig-configs:
  split: [{devices: [7], mig-enabled: true, mig-devices: {1g.10gb: 2, 3g.40gb: 1}}]'
  configure caps 'sharing: {memoryCaps: {enabled: true, devices: [0]}}'
  kc label node node1 nvidia.com/device-plugin.config=shared nvidia.com/mig.config=split
  kc label node node2 nvidia.com/device-plugin.config=caps
  values "${FLAGS[@]}"
}
teardown_file() { [[ ${KEEP_CLUSTER:-} ]] || cluster_down; }

scrape() { page "${NODE:-node1}" "${1:-/metrics}"; }
top() { box cp env LANG=C.UTF-8 "$REPO/build/bin/davit" top "$@"; }
top_has() { top --json "${@:2}" | jq -e "$1"; }

# running WORD...: the filter for a pod whose command is gpu-load with those words
running() {
  echo ".spec.volumes = [{name: \"sim\", hostPath: {path: \"$REPO/build/lib/davit-sim\"}}]
    | c.volumeMounts = [{name: \"sim\", mountPath: \"/sim\"}] | c.command = (\"/sim/gpu-load $*\" | split(\" \"))"
}
# holds POD MIB
holds() { soon reads $(($2 * MIB)) $((($2 + 400) * MIB)) $MEMORY namespace=default "pod=$1" container=main; }

@test "time-sliced pods each get their own figures, and the card's go to neither" {
  eventually offers node1 1 mig-3g.40gb
  RESOURCE=gpu.shared pod large node1 1 "$(running plain=9000 work=50)"
  RESOURCE=gpu.shared pod small node1 1 "$(running plain=1000 work=15)"
  RESOURCE=mig-3g.40gb pod sliced node1 1 "$(running plain=5000 work=30)"
  pod idler node1 2
  pod capped node2 1 "$(running plain=5000 plain=700 work=0) | c.resources.limits[\"nvidia.com/gpumem\"] = \"2000\""
  ready large small sliced idler capped
  holds large 9000
  holds small 1000
  soon reads 0.4 0.6 $USE pod=large
  soon reads 0.08 0.22 $USE pod=small
  soon series davit_container_gpu_info pod=small allocated=true resource=nvidia.com/gpu.shared container_gpu=0
  soon series davit_container_gpu_info pod=large allocated=true
  reads 10000 10800 DCGM_FI_DEV_FB_USED gpu=0 Hostname=node1
  lacks DCGM_FI_DEV_FB_USED gpu=0 namespace=default
  adds_up
}

@test "a pod on a MIG device, and a capped one" {
  holds sliced 5000
  soon reads 0.2 0.4 $USE pod=sliced gpu=7 mig_profile=3g.40gb
  soon reads 5000 5400 DCGM_FI_DEV_FB_USED GPU_I_PROFILE=3g.40gb pod=sliced namespace=default container=main
  NODE=node2 holds capped 700
  NODE=node2 soon series davit_container_gpu_info pod=capped allocated=true
}

@test "a pod that holds GPUs and runs nothing on them is idle, under its own indices" {
  local first second && read -r first second <<<"$(allocated_to idler)"
  soon series davit_container_gpu_info pod=idler "gpu=$first" container_gpu=0
  series davit_container_gpu_info pod=idler "gpu=$second" container_gpu=1
  soon reads 2 1000 davit_container_gpu_idle_seconds pod=idler "gpu=$first"
  reads 0 0 DCGM_FI_DEV_GPU_UTIL pod=idler "gpu=$second"
  reads 4 4 davit_node_operation_duration_seconds_count operation=allocate
  passes_promtool
}

@test "davit top --cluster and --node" {
  sim node2 set --gpu 3 --xid 79
  eventually top_has '.nodes[1] | .health == "needs-reboot" and .allocatable < .capacity' --cluster
  eventually top_has '.nodes[0] | .resources["nvidia.com/gpu.shared"] == {capacity: 4, allocatable: 4, allocated: 2}
    and .allocated == 5 and .health == "healthy" and .utilization > 0.05 and .memory_used_bytes > 15e9' --cluster
  run -0 top --cluster --once
  grep -P '^ node1 +H100 80GB HBM3 +13 +13 +5 ' <<<"$output"
  grep 'GPU 3: .*bus' <<<"$output"
  run -0 top --node node1 --once
  says "default/large main"
  says "default/idler main"
}

@test "a pod of another tenant sees the devices and no name, and the token outlasts an upgrade" {
  local token && token=$(<"$STATE/token")
  pod nosy node1 0 && ready nosy
  run -0 kc exec nosy -- wget -qO- "http://$(<"$STATE/node1/agent"):9400/metrics"
  says DCGM_FI_DEV_FB_USED
  never_says 'pod="'
  run ! kc exec nosy -- wget -qO- "http://$(<"$STATE/node1/agent"):9400/status.json"
  says 401
  values "${FLAGS[@]}" --set controller.replicas=2
  same "$(<"$STATE/token") ${#token}" "$token 48"
}

@test "series go when their pod goes" {
  kc delete pod small idler
  soon lacks "[A-Za-z_]*" pod=idler
  soon lacks "[A-Za-z_]*" pod=small
  soon series DCGM_FI_DEV_FB_USED gpu=0 pod=large
}

# The operator's two kinds, as far as the API server needs to know them.
define_kinds() {
  local kind
  for kind in ServiceMonitor PrometheusRule; do
    jq -n --arg kind $kind '($kind | ascii_downcase + "s") as $plural
      | {apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", metadata: {name: "\($plural).monitoring.coreos.com"},
         spec: {group: "monitoring.coreos.com", scope: "Namespaced", names: {$kind, $plural}, versions: [{name: "v1", served: true,
           storage: true, schema: {openAPIV3Schema: {type: "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}' | kc create -f -
  done
  kc wait --for condition=Established crd --all
}

# As Prometheus would, by what the ServiceMonitor says.
scrape_by_monitor() {
  local monitor endpoint address name
  monitor=$(kc -n davit get servicemonitor davit-node -o json) endpoint=$(jq '.spec.endpoints[0]' <<<"$monitor")
  secret() { kc -n davit get secret "$(jq -r "$1.name" <<<"$endpoint")" -o json | jq -r --argjson at "$endpoint" ".data[\$at$1.key] | @base64d"; }
  address=$(kc -n davit get endpointslices -l "$(jq -r '.spec.selector.matchLabels | to_entries | map("\(.key)=\(.value)") | join(",")' <<<"$monitor")" -o json |
    jq -r --argjson at "$endpoint" '.items[] | select(.ports[0].name == $at.port).endpoints[] | select(.nodeName == "node1").addresses[0]')
  name=$(jq -r .tlsConfig.serverName <<<"$endpoint")
  secret .tlsConfig.ca.secret | box_write cp /var/ca.crt
  box cp curl -fsS --cacert /var/ca.crt --oauth2-bearer "$(secret .authorization.credentials)" --resolve "$name:9400:$address" \
    "$(jq -r .scheme <<<"$endpoint")://$name:9400/metrics"
}

@test "the chart's TLS, token, counters, ServiceMonitor, rules and dashboard" {
  cd "$STATE/cp"
  define_kinds
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=davit -addext subjectAltName=DNS:davit-node.davit.svc \
    -keyout tls.key -out tls.crt 2>/dev/null
  kc -n davit create secret generic guard --from-literal token=secret --from-file "$PWD/tls.key,$PWD/tls.crt,ca.crt=$PWD/tls.crt"
  printf '# Mine\nDCGM_FI_DEV_FB_TOTAL, gauge, All of $(IT).\n' >counters.csv
  values "${FLAGS[@]}" --set metrics.tlsSecret=guard,metrics.tokenSecret=guard --set-file "metrics.counters=$PWD/counters.csv" \
    --set metrics.serviceMonitor.enabled=true,metrics.rules.enabled=true,metrics.dashboard.enabled=true
  run ! scrape
  scrape() { scrape_by_monitor; }
  soon reads 81559 81559 DCGM_FI_DEV_FB_TOTAL gpu=0 pod=large
  same "$(scrape | grep '^# HELP DCGM')" '# HELP DCGM_FI_DEV_FB_TOTAL All of $(IT).'
  kc -n davit get prometheusrule davit-node -o json | jq .spec >rules.json
  "$PROMTOOL" check rules rules.json | grep '13 rules found'
  kc -n davit get configmap -l grafana_dashboard=1 -o json | jq -j '.items[0].data["davit.json"]' | cmp - "$CHART/files/dashboard.json"
  top_has '.nodes[0] | .allocated == 2 and .health == "healthy" and .utilization != null and .notes == []' --cluster
}
