/* Arm reads a constant with two instructions: one finds its page, and a load holds the offset in
 * the page, divided by the width of the access. libtcc can fill that in only for 8-byte accesses,
 * and no flags keep both gcc and clang from the other widths.
 *
 * An addition keeps its offset in the same twelve bits, undivided. So libtcc is told that these are
 * additions, and we divide afterwards. */
#include "backend/arm_offsets.h"

enum {
    OFFSET_SHIFT = 10,
    OFFSET_MASK = 0xfff << OFFSET_SHIFT,
};

static Elf64_Rela *relocations_of(const object_view *view, size_t text, size_t *count) {
    for (size_t i = 0; i < view->section_count; i++) {
        const section_header *table = &view->sections[i];
        if (table->sh_type == SHT_RELA && table->sh_info == text) {
            *count = table->sh_size / sizeof(Elf64_Rela);
            return (Elf64_Rela *)(view->bytes + table->sh_offset);
        }
    }
    *count = 0;
    return NULL;
}

void arm_offsets_disguise(const object_view *view, size_t text) {
    size_t count;
    Elf64_Rela *entries = relocations_of(view, text, &count);
    for (size_t i = 0; i < count; i++) {
        uint32_t type = ELF64_R_TYPE(entries[i].r_info);
        if (type == R_AARCH64_LDST8_ABS_LO12_NC || type == R_AARCH64_LDST16_ABS_LO12_NC ||
            type == R_AARCH64_LDST32_ABS_LO12_NC || type == R_AARCH64_LDST128_ABS_LO12_NC)
            entries[i].r_info =
                ELF64_R_INFO(ELF64_R_SYM(entries[i].r_info), R_AARCH64_ADD_ABS_LO12_NC);
    }
}

/* The base-2 logarithm of the bytes that an instruction loads or stores; 0 for an addition. */
static unsigned access_width(uint32_t instruction) {
    bool is_access = (instruction & 0x3b000000) == 0x39000000;
    bool is_whole_vector = (instruction & 0x04800000) == 0x04800000;
    return !is_access ? 0 : is_whole_vector ? 4 : instruction >> 30;
}

void arm_offsets_scale(const object_view *view, size_t text, uint32_t *instructions) {
    size_t count;
    const Elf64_Rela *entries = relocations_of(view, text, &count);
    for (size_t i = 0; i < count; i++) {
        if (ELF64_R_TYPE(entries[i].r_info) != R_AARCH64_ADD_ABS_LO12_NC)
            continue;
        uint32_t *instruction = &instructions[entries[i].r_offset / sizeof *instructions];
        uint32_t offset =
            ((*instruction & OFFSET_MASK) >> access_width(*instruction)) & OFFSET_MASK;
        *instruction = (*instruction & ~(uint32_t)OFFSET_MASK) | offset;
    }
}
