# shellcheck shell=bash
# What the cluster tests share. They run outside the boxes.
# shellcheck disable=SC2016 # the inner shell or jq expands it

source "$REPO/scripts/cluster.sh"

eventually() { wait_for 90 "$@" || { "$@" || true; explain; false; }; }

explain() {
  kc get pods -A -o wide
  kc get events -A --field-selector type=Warning,reason!=MissingClusterDNS | tail -15
  kc -n davit logs -l app.kubernetes.io/component=node --prefix --tail 15
}

# pod NAME NODE COUNT [JQ_FILTER]: a pod that sleeps. The filter edits it, and `c` in it is the container.
pod() {
  jq -n --arg name "$1" --arg node "$2" --arg count "$3" --arg resource "nvidia.com/${RESOURCE:-gpu}" '
    def c: .spec.containers[0];
    {apiVersion: "v1", kind: "Pod", metadata: {name: $name, labels: {test: "yes"}},
     spec: {nodeSelector: {"kubernetes.io/hostname": $node}, terminationGracePeriodSeconds: 0,
            tolerations: [{key: "nvidia.com/gpu", operator: "Exists"}], automountServiceAccountToken: false,
            containers: [{name: "main", image: "localhost/busybox:1",
                          command: ["sh", "-c", "until rm /tmp/end 2>/dev/null; do sleep 1; done"],
                          resources: {limits: (if $count == "0" then {} else {($resource): $count} end)}}]}}
    | '"${4:-.}" | kc create -f - >/dev/null
}

ready() { kc wait --for condition=Ready --timeout 90s "${@/#/pod/}" >/dev/null || { explain && false; }; }

# gpus_in POD [KUBECTL_FLAG...]: the indices, on its node, of the GPUs that nvidia-smi lists in it
gpus_in() {
  local uuids
  uuids=$(kc exec "$@" -- sh -c '! test -e /usr/bin/nvidia-smi || nvidia-smi -L') || return
  sim "$(kc get pod "$@" -o 'jsonpath={.spec.nodeName}')" status --json |
    jq -r --arg seen "$uuids" '[.gpus | to_entries[] | select(.value.uuid as $id | $seen | contains($id)).key] | join(" ")'
}

# allocated_to POD: the same from the kubelet's own record
allocated_to() {
  local node uid ids
  read -r node uid < <(kc get pod "$1" -o 'jsonpath={.spec.nodeName} {.metadata.uid}{"\n"}')
  ids=$(box "$node" jq -c --arg uid "$uid" '[.Data.PodDeviceEntries[] | select(.PodUID == $uid).DeviceIDs]' \
    /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint)
  sim "$node" status --json |
    jq -r --arg ids "$ids" '[.gpus | to_entries[] | select(.value.uuid as $id | $ids | contains($id)).key] | join(" ")'
}

# has_own POD COUNT: it sees exactly the GPUs that it was allocated, and they are that many
has_own() {
  local seen && seen=$(gpus_in "$1")
  same "$(wc -w <<<"$seen")" "$2" && same "$seen" "$(allocated_to "$1")"
}

restarts() { kc get pod "$1" -o 'jsonpath={.status.containerStatuses[0].restartCount}'; }
runs_again() { [[ $(restarts "$1") -gt $2 ]] && kc exec "$1" -- true; }

restart_container() {
  local before && before=$(restarts "$1")
  kc exec "$1" -- touch /tmp/end || true # the end of the container can take this call with it
  eventually runs_again "$1" "$before"
}

label() { kc get node "$1" -o json | jq -r --arg key "$2" '.metadata.labels[$key] // "absent"'; }
labelled() { [[ $(label "$1" "$2") == "$3" ]]; }
taints() { kc get node "$1" -o json | jq -r '[.spec.taints[]?.key] | sort | join(" ")'; }
tainted() { [[ $(taints "$1") == "$2" ]]; }

agent_of() { kc -n davit get pod --field-selector "spec.nodeName=$1" -l app.kubernetes.io/component=node -o "jsonpath={.items[0]$2}"; }

# Addresses are kept, so that a page can be read while the API server is away.
note_agents() {
  local node && for node in "$STATE"/node?; do agent_of "${node##*/}" .status.podIP >"$node/agent"; done
  kc -n davit get secret davit-metrics-token --ignore-not-found -o 'jsonpath={.data.token}' | base64 -d >"$STATE/token"
}
page() { box "$1" busybox wget -qO- --header "Authorization: Bearer $(<"$STATE/token")" "http://$(<"$STATE/$1/agent"):9400${2:-/}"; }
shows() { page "$1" | grep -E -- "$2"; }
requests() { page "$1" /metrics | grep -oP "^davit_node_api_requests_total\{kind=\"$2\"\} \K\d+"; }

# announced NODE REASON TEXT
announced() {
  kc get events --field-selector "involvedObject.name=$1,reason=$2" -o 'jsonpath={.items[*].message}' | grep -F -- "$3"
}

# values [HELM_FLAG...]: the chart, rolled out to all nodes at once
values() {
  chart --set updateStrategy.rollingUpdate.maxUnavailable=100% "$@" || { explain && false; }
  note_agents
}

# patch_node_as TOKEN NODE JSON: a dry run that prints 200, or the refusal. kubectl would first get the Node, which an
# agent may not.
patch_node_as() {
  box cp curl -sS --cacert "$STATE/pki/ca.crt" -X PATCH -H "Authorization: Bearer $1" -H 'Content-Type: application/merge-patch+json' \
    -d "$3" "https://10.200.0.1:6443/api/v1/nodes/$2?dryRun=All" | jq -r 'if .kind == "Node" then 200 else .message end'
}

# configure NAME YAML: sets one entry of the ConfigMap
configure() {
  kc -n davit patch configmap configs --type merge -p "$(jq -n --arg name "$1" --arg text "$2" '{data: {($name): $text}}')" >/dev/null
}

# halt BOX PROGRAM: kills it, and keeps its command line and environment for `resume`
halt() {
  box "$1" sh -ec 'pid=$(pgrep -oxf "$0( .*)?"); for part in cmdline environ; do cat /proc/$pid/$part >/var/$0.$part; done
    kill -9 $pid; while test -e /proc/$pid; do sleep 0.02; done' "$2"
}
resume() {
  box "$1" bash -c 'mapfile -d "" words <"/var/$0.cmdline"; mapfile -d "" env <"/var/$0.environ"
    exec setsid -f env -i "${env[@]}" "${words[@]}"' "$2" </dev/null >"$STATE/$1/log/$2.log" 2>&1 3>&-
}

# with_systemctl NODE: there is no systemd here, so a stand-in restarts containerd, in the node's own namespaces
with_systemctl() {
  box_write "$1" /usr/bin/systemctl <<'S'
#!/bin/bash
pid=$(</run/containerd.pid)
mapfile -d "" env <"/proc/$pid/environ"
nsenter -t 1 -a setsid -f env -i "${env[@]}" bash -c 'for file in /sys/fs/cgroup/*/cgroup.procs; do echo $$ >"$file"; done
  kill $0; while test -e /proc/$0; do sleep 0.05; done
  echo $$ >/run/containerd.pid; exec containerd' "$pid" </dev/null &>/var/log/containerd.log
until [[ $(</run/containerd.pid) != "$pid" && -S /run/containerd/containerd.sock ]]; do sleep 0.05; done
echo "$*" >>/run/restarted
S
  box "$1" chmod +x /usr/bin/systemctl
}

# under HANDLER: the filter for a pod of that RuntimeClass which, like CUDA's images, asks for every GPU
under() { echo ".spec.runtimeClassName = \"$1\" | c.env = [{name: \"NVIDIA_VISIBLE_DEVICES\", value: \"all\"}]"; }

# power_cycle NODE: every process ends, /run is emptied, and the GPUs come back with other minors. Resume the kubelet.
power_cycle() {
  halt "$1" kubelet
  box "$1" sh -c 'ctr -n k8s.io tasks ls -q | xargs -P8 -n1 ctr -n k8s.io tasks rm -f; rm /run/cdi/*' &>/dev/null
  halt "$1" containerd
  sim "$1" reboot --shift-minors
  resume "$1" containerd
}
