/* jf_export. Both files are complete in memory before either is written. */
#include "export/export.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/float_mode.h"
#include "codegen/templates.h"
#include "exchange/files.h"

enum {
    HEADER,
    SOURCE,
    KERNELS,
    TEXT_COUNT
};

static jf_status write_template(exporting *e, FILE *to, const char *name, bool declares) {
    char *expanded;
    if (e->list.failed)
        return fail_memory();
    TRY(template_expand(e->list.items, e->list.count, name, &expanded));
    jf_status status = declares ? check_name_is_free(e->name, expanded) : JF_OK;
    write_tidily(to, expanded);
    free(expanded);
    return status;
}

static jf_status make_texts(exporting *e, const jf_export_options *options, text_file *texts) {
    for (text_file *t = texts; t < texts + TEXT_COUNT; t++)
        TRY(text_open(t));
    e->kernels = texts[KERNELS].stream;
    define_names(&e->list);
    put(e, "", "NAME", e->name);
    put(e, "", "HEADER", text_of(e, "\"%s.h\"", e->name));
    put(e, "", "NOTE", "/@@/");
    put(e, "", "DIALECT", e->cuda ? "cuda" : "c11");
    put_number(e, "", "FOR_CUDA", e->cuda);
    put_number(e, "", "ALIGNMENT", ARENA_ALIGNMENT);
    TRY(storage_make(e, options));
    TRY(e->cuda ? cuda_describe(e) : steps_describe(e));
    storage_describe(e);
    TRY(text_close(&texts[KERNELS]));

    FILE *source = texts[SOURCE].stream;
    TRY(write_template(e, texts[HEADER].stream, "export/header.jf", false));
    TRY(write_template(e, source, e->cuda ? "export/cuda_opening.jf" : "export/opening.jf", true));
    storage_write(e, source);
    fputs(texts[KERNELS].bytes, source);
    TRY(write_template(e, source, e->cuda ? "export/cuda_entry.jf" : "export/entry.jf", false));
    TRY(text_close(&texts[HEADER]));
    return text_close(&texts[SOURCE]);
}

static jf_status check_replaceable(const char *path) {
    struct stat old;
    if (stat(path, &old) != 0)
        return JF_OK;
    errno = EISDIR;
    if (S_ISDIR(old.st_mode) || faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0)
        return fail_file("export", "write", path);
    return JF_OK;
}

static jf_status save_texts(exporting *e, const char *directory, const text_file *texts) {
    const char *paths[] = {text_of(e, "%s/%s.h", directory, e->name),
                           text_of(e, "%s/%s.%s", directory, e->name, e->cuda ? "cu" : "c")};
    if (e->list.failed)
        return fail_memory();
    /* The two must not part. The larger goes first, as it is the likelier to fail. */
    TRY(check_replaceable(paths[HEADER]));
    for (int k = SOURCE; k >= HEADER; k--)
        TRY(file_save("export", paths[k], 1, &(file_piece){texts[k].bytes, texts[k].size}));
    return JF_OK;
}

jf_status jf_export(jf_plan *plan, const char *name, const char *directory,
                    const jf_export_options *options) {
    static const jf_export_options usual = {.size = sizeof usual};
    options = options ? options : &usual;
    TRY(check_struct("export", options, sizeof *options));
    if (!plan || !plan->ready)
        return fail(JF_ERROR_VALUE, "export: the plan has not been prepared");
    if (!directory || !*directory)
        return fail(JF_ERROR_VALUE, "export: there is no directory");
    device_id device = ON_CPU;
    if (options->device)
        TRY(device_named("export", options->device, &device));
    if (device_kind_of(device) == DEVICE_OPENCL)
        return fail(JF_ERROR_VALUE, "export: the device is cpu or cuda, not %s", options->device);
    TRY(check_function_name(name, device));

    exporting e = {plan, name, .cuda = device};
    text_file texts[TEXT_COUNT] = {0};
    float_mode saved = float_mode_enter();
    jf_status status = make_texts(&e, options, texts);
    float_mode_leave(saved);
    if (status == JF_OK)
        status = save_texts(&e, directory, texts);
    for (text_file *t = texts; t < texts + TEXT_COUNT; t++) {
        if (t->stream)
            fclose(t->stream);
        free(t->bytes);
    }
    arena_free(&e.list.memory);
    return status;
}
