/* Checks an ELF object's tables against its size and against each other. */
#include "backend/object.h"

#include <string.h>

#if defined(__x86_64__)
#define THIS_MACHINE EM_X86_64
#else
#define THIS_MACHINE EM_AARCH64
#endif

static bool within(uint64_t offset, uint64_t size, uint64_t total) {
    return offset <= total && size <= total - offset;
}

static bool header_is_sound(object_code object) {
    const Elf64_Ehdr *header = object.bytes;
    return object.size >= sizeof *header && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_type == ET_REL &&
           header->e_machine == THIS_MACHINE && header->e_shentsize == sizeof(section_header) &&
           header->e_shoff % 4 == 0 && header->e_shstrndx < header->e_shnum &&
           within(header->e_shoff, header->e_shnum * sizeof(section_header), object.size);
}

/* NULL unless the section is a table of strings whose last one ends. */
static const char *strings_of(object_code object, const section_header *section) {
    if (section->sh_type != SHT_STRTAB || section->sh_size == 0)
        return NULL;
    const char *strings = (const char *)object.bytes + section->sh_offset;
    return strings[section->sh_size - 1] == '\0' ? strings : NULL;
}

static bool read_sections(object_code object, object_view *view) {
    const Elf64_Ehdr *header = object.bytes;
    view->sections = (section_header *)((char *)object.bytes + header->e_shoff);
    view->section_count = header->e_shnum;
    const section_header *names = &view->sections[header->e_shstrndx];
    for (size_t i = 0; i < view->section_count; i++) {
        const section_header *section = &view->sections[i];
        if (section->sh_name >= names->sh_size || section->sh_link >= view->section_count)
            return false;
        if (section->sh_type != SHT_NOBITS &&
            !within(section->sh_offset, section->sh_size, object.size))
            return false;
    }
    view->section_names = strings_of(object, names);
    return view->section_names != NULL;
}

static bool read_symbols(object_code object, const section_header *table, object_view *view) {
    const section_header *names = &view->sections[table->sh_link];
    view->symbol_names = strings_of(object, names);
    if (!view->symbol_names || table->sh_offset % 8 != 0)
        return false;
    view->symbols = (Elf64_Sym *)((char *)object.bytes + table->sh_offset);
    view->symbol_count = table->sh_size / sizeof(Elf64_Sym);
    for (size_t i = 0; i < view->symbol_count; i++) {
        const Elf64_Sym *symbol = &view->symbols[i];
        if (symbol->st_name >= names->sh_size ||
            (symbol->st_shndx >= view->section_count && symbol->st_shndx < SHN_LORESERVE))
            return false;
    }
    return true;
}

static bool relocations_are_sound(object_code object, const section_header *table,
                                  const object_view *view) {
    if (table->sh_info >= view->section_count || table->sh_offset % 8 != 0)
        return false;
    const Elf64_Rela *entries = (const Elf64_Rela *)((char *)object.bytes + table->sh_offset);
    for (size_t i = 0; i < table->sh_size / sizeof *entries; i++)
        if (ELF64_R_SYM(entries[i].r_info) >= view->symbol_count ||
            !within(entries[i].r_offset, 4, view->sections[table->sh_info].sh_size))
            return false;
    return true;
}

bool object_inspect(object_code object, object_view *view) {
    *view = (object_view){.bytes = object.bytes};
    if (!header_is_sound(object) || !read_sections(object, view))
        return false;
    const section_header *end = view->sections + view->section_count;
    for (const section_header *section = view->sections; section < end; section++)
        if (section->sh_type == SHT_SYMTAB && !read_symbols(object, section, view))
            return false;
    for (const section_header *section = view->sections; section < end; section++)
        if (section->sh_type == SHT_RELA && !relocations_are_sound(object, section, view))
            return false;
    return view->symbols != NULL;
}
