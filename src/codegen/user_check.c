/* Compiles a user's text at the call that gives it, so that its errors arise there, are the same on
 * both tiers, and never spoil a kernel that other ops share.
 *
 * Texts that passed are remembered by digest, in sets of a few where a newcomer displaces each in
 * turn. A race can only forget one, so the table needs no lock. */
#include "codegen/user_internal.h"

#include "backend/backend.h"
#include "base/error.h"

#include <stdatomic.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    SETS = 512,
    WAYS = 8,
};

static struct {
    _Atomic uint64_t digests[WAYS]; /* 0 for none */
    atomic_uint arrivals;
} passed[SETS];

jf_status user_check(const char *text, uint64_t variant, source_maker *make, const void *context) {
    uint64_t digest = XXH3_64bits_withSeed(text, strlen(text), variant) | UINT64_C(1) << 63;
    size_t set = digest % SETS;
    for (int way = 0; way < WAYS; way++)
        if (passed[set].digests[way] == digest)
            return JF_OK;

    char *source;
    TRY(make(text, context, &source));
    object_code object;
    jf_status status = tiny_compile(source, &object);
    free(source);
    free(object.bytes);
    if (status == JF_OK)
        passed[set].digests[passed[set].arrivals++ % WAYS] = digest;
    return status;
}
