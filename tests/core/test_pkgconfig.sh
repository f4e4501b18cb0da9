#!/bin/sh
# A program links against the static library with just the flags that pkg-config gives.
set -eu
build=$1 source=$2
shift 2
export PKG_CONFIG_PATH="$build/meson-uninstalled"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cat >"$scratch/main.c" <<'END'
#include <jitfuse.h>
int main(void) {
    double y = 0;
    return jf_read(jf_sqrt(jf_real(9)), &y, sizeof y) != JF_OK || y != 3;
}
END
flags=$(pkg-config --static --libs jitfuse | sed 's/-ljitfuse/-l:libjitfuse.a/')
# shellcheck disable=SC2086 # the flags are separate words
"$@" -I"$source/src/include" "$scratch/main.c" $flags -o "$scratch/main"
"$scratch/main"
