/* A checked view of a relocatable ELF object. */
#ifndef JF_BACKEND_OBJECT_H
#define JF_BACKEND_OBJECT_H

#include "backend/backend.h"

#include <elf.h>

/* libtcc aligns the table of these to only four bytes. */
typedef Elf64_Shdr __attribute__((aligned(4))) section_header;

/* Points into the object's bytes. Every name's offset lies within its table. */
typedef struct object_view {
    char *bytes;
    section_header *sections;
    size_t section_count;
    const char *section_names;
    Elf64_Sym *symbols;
    size_t symbol_count;
    const char *symbol_names;
} object_view;

/* False unless this is a whole object for this machine, whose tables refer only to each other.
 * libtcc checks none of that. The bytes must be aligned as malloc aligns them. */
bool object_inspect(object_code object, object_view *view);

#endif
