/* From a jit_key to C source, through the templates in ops/. Needs no graph and no lock. */
#ifndef JF_CODEGEN_SOURCE_H
#define JF_CODEGEN_SOURCE_H

#include "base/target.h"
#include "jitfuse.h"

/* `*source` is the caller's to free. It includes no header, and defines one symbol for each of the
 * key's stages: the stage_function `stage0`, `stage1` and so on. The tcc tier's source is the same
 * for every instruction set. */
jf_status source_from_key(const char *key, code_tier tier, isa_level isa, char **source);

/* A digest of the templates and of all else that gives a key its meaning, in hexadecimal. */
extern const char source_build_digest[];

#endif
