#!/bin/bash
# Fetches what the lane `inspect` needs: nvcc and cuobjdump, a few real NVIDIA libraries, skopeo and a registry.
set -euo pipefail
source "$(dirname "$(realpath "$0")")/../../scripts/tools.sh"

need_packages zstd
need_conda cuda-12.9 --no-deps libnvjpeg=12.4 cuda-{crt-tools,nvcc-tools,nvvm-tools,nvvm-impl,cuobjdump}=12.9 \
  cuda-{nvcc-dev,crt-dev,cudart,cudart-dev,cudart-static,driver-dev}_linux-64=12.9
# The package that makes this link would bring a second C++ compiler.
ln -sfn ../../nvvm "$CACHE/cuda-12.9/targets/x86_64-linux/nvvm"
need_conda cuda-13 --no-deps libnvjpeg=13.0
need_conda skopeo skopeo
need_unpacked registry docker-registry
