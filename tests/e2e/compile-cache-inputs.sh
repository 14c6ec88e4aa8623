#!/bin/bash
# Fetches the real Triton for the lane `compile-cache`.
set -euo pipefail
source "$(dirname "$(realpath "$0")")/../../scripts/tools.sh"

CONDA_OVERRIDE_CUDA=12.9 need_conda triton python=3.13 'triton=3.6.0=cuda129*' setuptools
