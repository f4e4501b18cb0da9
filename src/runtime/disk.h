/* The kernel store as the runtime uses it: look-ups on the calling thread, writes on a thread of
 * their own, and no failures. A fault is a miss or a lost write, and only the first one warns. */
#ifndef JF_RUNTIME_DISK_H
#define JF_RUNTIME_DISK_H

#include "backend/backend.h"
#include "store.h"

/* Names a row. */
typedef struct disk_address {
    const char *directory; /* a profile's, so it lasts; NULL if there is no cache */
    store_hash hash;
    code_tier tier;
    isa_level isa;
    char compiler[COMPILER_IDENTITY_SIZE];
    const char *back_end; /* "cuda" or "opencl", which then stands for the tier; or NULL */
    char target[160];     /* of a back end */
} disk_address;

static inline const char *tier_name(code_tier tier) {
    return tier == TIER_NATIVE ? "native" : "tcc";
}

/* Points into `address`. */
store_identity disk_identity(const disk_address *address);

/* The rows are for store_rows_free. */
store_rows disk_find(const char *directory, store_hash hash, const char *key);

/* A list of writes that are not yet queued. Adding to one takes no lock, and copies the arguments.
 */
typedef struct disk_write disk_write;

void disk_add_row(disk_write **list, const disk_address *address, const char *key,
                  const char *source, object_code object);
void disk_add_usage(disk_write **list, const disk_address *address, int64_t uses,
                    int64_t nanoseconds);
void disk_add_tuning(disk_write **list, const disk_address *address, const char *tuning);

/* Takes the list, which may be empty, and returns at once. */
void disk_submit(disk_write *list);

/* Returns when all that was submitted is written, or has been tried. */
void disk_flush(void);

/* Writes the list and all that is queued, or drops what it cannot, ends the thread and closes the
 * store. No thread is started again until disk_reopen. */
void disk_close(disk_write *list);
void disk_reopen(void);

#endif
