/* jitcache's commands, each run on arguments that have been checked. */
#ifndef JF_CACHE_COMMANDS_H
#define JF_CACHE_COMMANDS_H

#include "catalog.h"

/* Scripts depend on these numbers. */
typedef enum exit_code {
    EXIT_DONE = 0,
    EXIT_DAMAGED = 1,
    EXIT_USAGE = 2,
    EXIT_NO_MATCH = 3,
    EXIT_AMBIGUOUS = 4,
    EXIT_UNUSABLE = 5,
    EXIT_BUSY = 6,
    EXIT_PROBLEMS = 7,
    EXIT_REFUSED = 8,
} exit_code;

typedef struct invocation {
    const char *directory; /* from --cache, or NULL */
    const char *file;      /* the bundle, for export and import */
    store *cache;
    catalog_selector selector;
    bool json, dry_run;
    catalog rows; /* what the command picked; its caller frees them */
} invocation;

exit_code run_list(invocation *call);
exit_code run_show(invocation *call);
exit_code run_stats(invocation *call);
exit_code run_verify(invocation *call);
exit_code run_purge(invocation *call);
exit_code run_export(invocation *call);
exit_code run_import(invocation *call);

/* It opens the cache itself, since having none is something to report. */
exit_code run_doctor(invocation *call);

/* Writes one line to standard error and, with --json, an object to standard output. */
exit_code complain(const invocation *call, exit_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same, for a call on the store that failed. */
exit_code complain_of_store(const invocation *call, store_status status);

#endif
