#!/bin/bash
# Fetches the browser for the lane `k8s-teams`.
set -euo pipefail
source "$(dirname "$(realpath "$0")")/../../scripts/tools.sh"

need_packages chromium-headless-shell fonts-dejavu-core
