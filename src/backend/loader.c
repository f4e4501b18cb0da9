/* Loads an object from either compiler, with libtcc as the linker: no dlopen, and no file that
 * would have to be executable.
 *
 * libtcc gets an edited copy, in which every undefined symbol has its address, and the text and
 * each writable section start a page. It lays out instructions first, so the mapping splits into
 * pages to execute and, if the object has variables, pages to write. */
#include "backend/backend.h"

#include "backend/arm_offsets.h"
#include "backend/enclosure.h"
#include "backend/object.h"
#include "backend/symbols.h"
#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FAILURE "cannot load a kernel"

typedef struct loading {
    int count;
    const char *const *names;
    loaded_function *functions;
    object_view view; /* of the copy */
    size_t text;      /* the index of the section that starts the mapping */
    loaded_code code;
    size_t executable_size;
    bool has_variables;
} loading;

static jf_status place_sections(loading *load) {
    const object_view *view = &load->view;
    for (size_t i = 1; i < view->section_count; i++) {
        section_header *section = &view->sections[i];
        if (section->sh_flags & SHF_TLS)
            return fail(JF_ERROR_COMPILE, FAILURE ": it has a thread-local variable");
        bool text = strcmp(view->section_names + section->sh_name, ".text") == 0;
        bool variables = (section->sh_flags & SHF_WRITE) && section->sh_size > 0;
        if (text || variables)
            section->sh_addralign = (Elf64_Xword)sysconf(_SC_PAGESIZE);
        if (text)
            load->text = i;
        load->has_variables |= variables;
    }
    return load->text ? JF_OK : fail(JF_ERROR_COMPILE, FAILURE ": it has no text section");
}

static jf_status bind_symbols(const object_view *view, isa_level isa) {
    for (size_t i = 1; i < view->symbol_count; i++) {
        Elf64_Sym *symbol = &view->symbols[i];
        const char *name = view->symbol_names + symbol->st_name;
        if (symbol->st_shndx != SHN_UNDEF || strcmp(name, "_GLOBAL_OFFSET_TABLE_") == 0)
            continue;
        /* Code expects a hidden symbol within 2 GiB, and libtcc would point it at a jump. */
        if (ELF64_ST_VISIBILITY(symbol->st_other) != STV_DEFAULT)
            return fail(JF_ERROR_COMPILE, FAILURE ": '%s' is external but hidden", name);
        if (ELF64_ST_TYPE(symbol->st_info) == STT_TLS)
            return fail(JF_ERROR_COMPILE, FAILURE ": '%s' is thread-local", name);
        symbol->st_value = symbol_address(isa, name);
        if (symbol->st_value)
            symbol->st_shndx = SHN_ABS;
        else if (ELF64_ST_BIND(symbol->st_info) != STB_WEAK)
            return fail(JF_ERROR_COMPILE, FAILURE ": undefined symbol '%s'", name);
    }
    return JF_OK;
}

static bool defines_function(const object_view *view, const char *name) {
    for (size_t i = 1; i < view->symbol_count; i++) {
        const Elf64_Sym *symbol = &view->symbols[i];
        if (strcmp(view->symbol_names + symbol->st_name, name) == 0)
            return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
                   ELF64_ST_BIND(symbol->st_info) != STB_LOCAL;
    }
    return false;
}

static jf_status prepare(object_code copy, isa_level isa, loading *load) {
    if (!object_inspect(copy, &load->view))
        return fail(JF_ERROR_COMPILE, FAILURE ": it is not a whole object for this machine");
    for (int i = 0; i < load->count; i++)
        if (!defines_function(&load->view, load->names[i]))
            return fail(JF_ERROR_COMPILE, FAILURE ": it has no function '%s'", load->names[i]);
    TRY(place_sections(load));
    arm_offsets_disguise(&load->view, load->text);
    return bind_symbols(&load->view, isa);
}

static bool link_object(TCCState *state, void *context) {
    loading *load = context;
    if (tcc_add_file(state, ENCLOSURE_FILE) != 0 ||
        !enclosure_relocate(state, &load->code, &load->executable_size))
        return false;
    arm_offsets_scale(&load->view, load->text, load->code.start);
    for (int i = 0; i < load->count; i++) {
        load->functions[i] = (loaded_function)tcc_get_symbol(state, load->names[i]);
        if (!load->functions[i])
            return false;
    }
    return true;
}

static jf_status protect(const loading *load) {
    char *start = load->code.start;
    __builtin___clear_cache(start, start + load->executable_size);
    size_t size = load->has_variables ? load->executable_size : load->code.size;
    if (mprotect(start, size, PROT_READ | PROT_EXEC) == 0)
        return JF_OK;
    if (errno == ENOMEM)
        return fail(JF_ERROR_MEMORY, FAILURE ": out of memory or of mappings (mprotect: %m)");
    return fail(JF_ERROR_COMPILE,
                FAILURE ": the system refuses to make memory executable (mprotect: %m); a policy "
                        "such as SELinux, seccomp or MemoryDenyWriteExecute may forbid it");
}

jf_status code_load(object_code object, isa_level isa, int count, const char *const *names,
                    loaded_function *functions, loaded_code *code) {
    *code = (loaded_code){0};
    loading load = {.count = count, .names = names, .functions = functions};
    enclosure_job job = {
        .failure = FAILURE,
        .output_type = TCC_OUTPUT_MEMORY,
        .input = {malloc(object.size + 1), object.size},
        .work = link_object,
        .context = &load,
    };
    if (!job.input.bytes)
        return fail_memory();
    memcpy(job.input.bytes, object.bytes, object.size);

    jf_status status = prepare(job.input, isa, &load);
    if (status == JF_OK)
        status = enclosure_run(&job);
    if (status == JF_OK)
        status = protect(&load);
    free(job.input.bytes);
    if (status == JF_OK)
        *code = load.code;
    else
        code_unload(&load.code);
    return status;
}

void code_unload(loaded_code *code) {
    if (code->start)
        munmap(code->start, code->size);
    *code = (loaded_code){0};
}
