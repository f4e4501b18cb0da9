/* Files of arrays, whatever their format. `caller` is the public function's name, for messages.
 * After JF_ERROR_FILE, errno has the cause. */
#ifndef JF_EXCHANGE_FILES_H
#define JF_EXCHANGE_FILES_H

#include "array/var.h"

/* A path in a message, cut so that the cause still fits after it. */
#define PATH_FORMAT "'%.1024s'"

/* Records JF_ERROR_FILE as "load: cannot open 'x': ...", and leaves errno as it is. */
jf_status fail_file(const char *caller, const char *action, const char *path);

/* read_file.c */

typedef struct source_file {
    const char *caller, *path;
    int descriptor;
    size_t size;
    struct mapping *pages; /* of the whole file, shared by the buffers that lie in it; or NULL */
} source_file;

/* Opens a regular file. Close it even after a failure; that leaves errno as it is. */
jf_status file_open(const char *caller, const char *path, source_file *file);
void file_close(source_file *file);

jf_status file_read(const source_file *file, char *to, size_t bytes, size_t offset);

/* Reads or maps the elements of an array. Those that are not aligned are read in either case.
 * `*memory` starts zeroed, and if it then has a `release`, that is due even after a failure. */
jf_status file_fetch(source_file *file, jf_dtype dtype, size_t bytes, size_t offset, bool mapped,
                     buffer *memory);

/* An array over what was fetched. It needs the lock. If the graph takes over the memory, `*memory`
 * is zeroed. */
var *array_over(buffer *memory, jf_dtype dtype, int rank, const int64_t *shape, bool read_only);

/* write_file.c */

typedef struct file_piece {
    const void *data;
    size_t bytes;
} file_piece;

/* Writes the pieces end to end. After a failure an earlier file is as it was. */
jf_status file_save(const char *caller, const char *path, size_t count, const file_piece *pieces);

#endif
