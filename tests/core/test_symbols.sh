#!/bin/sh
# Both libraries define the header's functions, and no other global name.
set -eu
header=$1 shared=$2 static=$3
declared=$(sed -n 's/^JF_API .*[ *]\(jf_[a-z0-9_]*\)(.*/\1/p' "$header" | sort)
[ -n "$declared" ]
[ "$(nm --dynamic --defined-only --format=just-symbols "$shared" | sort)" = "$declared" ]
[ "$(nm --extern-only --defined-only --format=just-symbols "$static" | grep -v -e : -e '^$' | sort)" = "$declared" ]
