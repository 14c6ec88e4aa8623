# shellcheck shell=bash
# A cluster of the testbed with simulated GPUs, for the demo and the tests. REPO is the checkout.

source "$REPO/tests/testbed/lib.sh"
CHART=$REPO/deploy/helm/davit

# sim NODE ARGUMENT...
sim() { box "$1" "$REPO/build/bin/davit-sim" "${@:2}" --root /; }

# equip NODE [PROFILE]: gives it the image and, with a profile, a driver; nothing of davit's is installed on it
equip() {
  box "$1" ctr -n k8s.io images import "$REPO/build/dist/davit-image.tar" >/dev/null
  [[ ! ${2:-} ]] || sim "$1" up "$2"
}

# chart [HELM_FLAG...]: installs or upgrades the release, with no value left from an earlier call
chart() {
  box cp helm upgrade --install --reset-values davit "$CHART" --namespace davit --create-namespace \
    --set "image.repository=localhost/davit,image.tag=${IMAGE_TAG:-dev}" "$@" >/dev/null
  kc -n davit rollout status daemonset/davit-node --timeout 120s >/dev/null
}

# offers NODE COUNT [RESOURCE]: whether the scheduler sees that many healthy devices
offers() {
  local count
  count=$(kc get node "$1" -o json | jq -r --arg name "nvidia.com/${3:-gpu}" '.status.allocatable[$name] // 0')
  [[ $count == "$2" ]]
}

# example NAME: prints it with an image that the testbed has
example() { sed 's|image: .*|image: localhost/busybox:1|' "$REPO/examples/$1.yaml"; }

cluster_down() { local name && for name in node{1,2,3} cp; do box_down "$name"; done; }
