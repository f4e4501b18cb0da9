/* The rows that format-1.sqlite and corpus/format-1.bundle hold. Neither file is ever rewritten. */
#ifndef JF_TESTS_CACHE_RELEASED_H
#define JF_TESTS_CACHE_RELEASED_H

#include "check.h"
#include "store.h"

#define RELEASED_BUILD "0123456789abcdef0123456789abcdef"

static const store_row released_rows[] = {
    {
        .identity = {{{1, 2, [15] = 16}}, "tcc", "libtcc", "-nostdlib", "x86-64-avx2"},
        .key = "first key\nsecond line\n",
        .build = RELEASED_BUILD,
        .source = "/* for libtcc */\n",
        .code = "\177ELF\0tiny",
        .code_size = 9,
        .uses = 3,
        .run_nanoseconds = 4000,
        .tuning = "",
    },
    {
        .identity = {{{1, 2, [15] = 16}}, "native", "cc 12", "-O2", "x86-64-avx2"},
        .key = "first key\nsecond line\n",
        .build = RELEASED_BUILD,
        .source = "/* for the system's compiler */\n",
        .code = "\177ELF\0\377native",
        .code_size = 12,
        .uses = 5000000000,
        .run_nanoseconds = 6000000000,
        .tuning = "a verdict\nand another\n",
    },
    {
        .identity = {{{0xff, 0, 0xfe}}, "opencl", "a driver", "", "a device"},
        .key = "a row with no code",
        .build = RELEASED_BUILD,
        .source = "",
        .code = "",
        .tuning = "0.25",
    },
};

enum {
    RELEASED_COUNT = sizeof released_rows / sizeof *released_rows
};

/* All but the source and the counts, which not every reader gives. */
static inline void check_same_row(const store_row *got, const store_row *wanted) {
    CHECK(memcmp(&got->identity.hash, &wanted->identity.hash, STORE_HASH_SIZE) == 0);
    CHECK_TEXT(got->identity.tier, wanted->identity.tier);
    CHECK_TEXT(got->identity.compiler, wanted->identity.compiler);
    CHECK_TEXT(got->identity.options, wanted->identity.options);
    CHECK_TEXT(got->identity.target, wanted->identity.target);
    CHECK_TEXT(got->key, wanted->key);
    CHECK_TEXT(got->build, wanted->build);
    CHECK_TEXT(got->tuning, wanted->tuning);
    CHECK(got->code_size == wanted->code_size &&
          (got->code_size == 0 || memcmp(got->code, wanted->code, got->code_size) == 0));
}

#endif
