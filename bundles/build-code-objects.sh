#!/bin/sh
# Rebuilds the bundles' AMD code objects, here or under the folder given. It needs no GPU, only
# Debian's clang-15, lld-15 and rocm-device-libs.
set -eu
bundles=$(cd "$(dirname "$0")" && pwd)
output=${1:-$bundles}

build() { # bundle, target, file
    mkdir -p "$output/$1"
    clang-15 -target amdgcn-amd-amdhsa -mcpu="$2" -mcode-object-version=4 -O2 -cl-kernel-arg-info \
        --rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode -B/usr/lib/llvm-15/bin \
        "$bundles/$1/kernel.cl" -o "$output/$1/$3"
    chmod a-x "$output/$1/$3"
}

build amd-four-queue-hang gfx902 gfx902.co
build amd-hbcc-binary gfx900:xnack- gfx900-xnack-off.co
build amd-hbcc-binary gfx900:xnack+ gfx900-xnack-on.co
