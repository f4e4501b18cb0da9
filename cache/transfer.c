/* jitcache export and import: between the cache and a bundle in a file. Each has the whole bundle
 * in memory before it writes anything. */
#include "commands.h"

#include "bundle.h"
#include "codegen/source.h"
#include "exchange/files.h"
#include "format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void report(const invocation *call, FILE *to, const char *verb, size_t rows, size_t size) {
    if (call->json)
        fprintf(to, "{\"build\": \"%s\", \"rows\": %zu, \"file_size\": %zu}\n", source_build_digest,
                rows, size);
    else
        fprintf(to, "%s %s (%s) of build %s\n", verb, format_count((int64_t)rows, "row").text,
                format_size((int64_t)size).text, source_build_digest);
}

static exit_code complain_of_file(const invocation *call, const char *verb) {
    return complain(call, EXIT_UNUSABLE, "cannot %s %s: %s", verb, call->file, strerror(errno));
}

static void add_row(void *writer, const store_row *row) {
    bundle_add(writer, row);
}

/* For file_save. The library's comes with its readers of arrays, and here errno says enough. */
jf_status fail_file(const char *caller, const char *action, const char *path) {
    (void)caller, (void)action, (void)path;
    return JF_ERROR_FILE;
}

static bool is_same_file(const char *path, const struct stat *other) {
    struct stat file;
    return stat(path, &file) == 0 && file.st_dev == other->st_dev && file.st_ino == other->st_ino;
}

static exit_code save(const invocation *call, const bundle_writer *bundle) {
    if (call->rows.count == 0)
        return complain(call, EXIT_NO_MATCH,
                        "nothing to export: %s has no such rows from this build of jitfuse",
                        catalog_path(call->cache));
    struct stat other;
    if (stat(catalog_path(call->cache), &other) == 0 && is_same_file(call->file, &other))
        return complain(call, EXIT_USAGE, "%s is the cache itself; name a file for the bundle",
                        call->file);
    /* Whoever opened standard output reads that very file, and the report must stay out of it. */
    bool is_output = fstat(STDOUT_FILENO, &other) == 0 && !S_ISCHR(other.st_mode) &&
                     is_same_file(call->file, &other);
    const file_piece all = {bundle->bytes, bundle->size};
    if (is_output ? fwrite(all.data, 1, all.bytes, stdout) != all.bytes || fflush(stdout) != 0
                  : file_save("export", call->file, 1, &all) != JF_OK)
        return complain_of_file(call, "write");
    report(call, is_output ? stderr : stdout, "exported", call->rows.count, bundle->size);
    return EXIT_DONE;
}

exit_code run_export(invocation *call) {
    bundle_writer bundle;
    if (!bundle_begin(&bundle, source_build_digest))
        return complain(call, EXIT_UNUSABLE, "out of memory");
    call->selector.build = source_build_digest;
    store_status status =
        catalog_visit(call->cache, &call->selector, &call->rows, add_row, &bundle);
    if (!bundle_end(&bundle))
        return complain(call, EXIT_UNUSABLE, "out of memory");
    exit_code code = status == STORE_OK ? save(call, &bundle) : complain_of_store(call, status);
    free(bundle.bytes);
    return code;
}

/* The file may be a pipe, and one that is no bundle may have no end. NULL sets errno. */
static char *read_file(FILE *file, size_t *size) {
    char *bytes = NULL;
    *size = 0;
    for (size_t room = 1 << 16;; room *= 2) {
        char *larger = realloc(bytes, room);
        if (!larger)
            break;
        bytes = larger;
        *size += fread(bytes + *size, 1, room - *size, file);
        if (ferror(file))
            break;
        if (*size < room || !bundle_starts_with(bytes, *size))
            return bytes;
    }
    free(bytes);
    return NULL;
}

static exit_code put_bundle(const invocation *call, const bundle_contents *bundle, size_t size) {
    if (strcmp(bundle->build, source_build_digest) != 0)
        return complain(call, EXIT_REFUSED,
                        "%s is from another build of jitfuse (%.32s; this is %s); nothing was "
                        "imported",
                        call->file, bundle->build, source_build_digest);
    store_status status = store_put(call->cache, bundle->rows, bundle->count);
    if (status != STORE_OK)
        return complain_of_store(call, status);
    report(call, stdout, "imported", bundle->count, size);
    return EXIT_DONE;
}

static exit_code import_bytes(const invocation *call, const char *bytes, size_t size) {
    static const char *const faults[] = {
        [BUNDLE_FOREIGN] = "is not a bundle from 'jitcache export'",
        [BUNDLE_OTHER_VERSION] = "is in another version of the bundle format",
        [BUNDLE_DAMAGED] = "is damaged or incomplete",
    };
    bundle_contents bundle;
    bundle_status status = bundle_read(bytes, size, &bundle);
    if (status == BUNDLE_NO_MEMORY)
        return complain(call, EXIT_UNUSABLE, "out of memory");
    if (status != BUNDLE_OK)
        return complain(call, EXIT_REFUSED, "%s %s; nothing was imported", call->file,
                        faults[status]);
    exit_code code = put_bundle(call, &bundle, size);
    free(bundle.rows);
    return code;
}

exit_code run_import(invocation *call) {
    FILE *file = fopen(call->file, "rb");
    if (!file)
        return complain_of_file(call, "read");
    size_t size;
    char *bytes = read_file(file, &size);
    exit_code code = bytes ? import_bytes(call, bytes, size) : complain_of_file(call, "read");
    free(bytes);
    fclose(file);
    return code;
}
