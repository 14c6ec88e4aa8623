#!/bin/bash
# Prints deploy/davit.yaml: the chart with its defaults, for kubectl apply. It needs helm.
# It has no token for port 9400, as one that is published would keep nobody out.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."
echo "# Generated from deploy/helm/davit by scripts/manifest.sh. Set the image before you apply it."
helm template davit deploy/helm/davit --namespace kube-system --no-hooks --kube-version 1.30.0 \
  --set image.tag=dev,metrics.createToken=false |
  grep -vE '^(# Source: .*)?$'
