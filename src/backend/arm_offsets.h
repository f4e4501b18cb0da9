/* Completes the relocations of 64-bit Arm loads and stores for libtcc. On any other machine these
 * find nothing to do, as the numbers of its relocations are different. */
#ifndef JF_BACKEND_ARM_OFFSETS_H
#define JF_BACKEND_ARM_OFFSETS_H

#include "backend/object.h"

/* Edits the object before libtcc reads it. `text` is the index of its text section. */
void arm_offsets_disguise(const object_view *view, size_t text);

/* Edits the instructions that libtcc made of that section. */
void arm_offsets_scale(const object_view *view, size_t text, uint32_t *instructions);

#endif
