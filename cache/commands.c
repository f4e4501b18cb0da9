/* What each jitcache command asks of the catalog, and how it reports the answer. */
#include "commands.h"

#include "print.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define REPAIR_ADVICE "'jitcache purge --all' empties and repairs it"

exit_code complain(const invocation *call, exit_code code, const char *format, ...) {
    char message[STORE_PATH_SIZE + 512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "jitcache: %s\n", message);
    if (call->json) {
        fputs("{\"error\": ", stdout);
        write_json_string(stdout, message);
        puts("}");
    }
    return code;
}

exit_code complain_of_store(const invocation *call, store_status status) {
    const char *error = store_error(call->cache);
    if (status == STORE_DAMAGED)
        return complain(call, EXIT_DAMAGED, "the cache is damaged: %s; " REPAIR_ADVICE, error);
    return complain(call, status == STORE_BUSY ? EXIT_BUSY : EXIT_UNUSABLE, "%s", error);
}

static exit_code report_rows(const invocation *call, void (*print_text)(const catalog *)) {
    if (call->json) {
        print_json_rows(&call->rows);
        putchar('\n');
    } else {
        print_text(&call->rows);
    }
    return EXIT_DONE;
}

exit_code run_list(invocation *call) {
    store_status status = catalog_list(call->cache, &call->selector, &call->rows);
    return status == STORE_OK ? report_rows(call, print_table) : complain_of_store(call, status);
}

static int compare_hashes(const void *left, const void *right) {
    return strcmp(((const catalog_entry *)left)->hash, ((const catalog_entry *)right)->hash);
}

static int compare_tiers(const void *left, const void *right) {
    return strcmp(((const catalog_entry *)left)->tier, ((const catalog_entry *)right)->tier);
}

static void sort_rows(catalog *rows, int (*compare)(const void *, const void *)) {
    if (rows->count > 0)
        qsort(rows->entries, rows->count, sizeof *rows->entries, compare);
}

/* Leaves the rows in order of hash. */
static int64_t count_kernels(catalog *rows) {
    sort_rows(rows, compare_hashes);
    int64_t kernels = 0;
    for (size_t i = 0; i < rows->count; i++)
        kernels += i == 0 || compare_hashes(&rows->entries[i - 1], &rows->entries[i]) != 0;
    return kernels;
}

exit_code run_show(invocation *call) {
    catalog *rows = &call->rows;
    const char *prefix = call->selector.prefix;
    store_status status = catalog_show(call->cache, &call->selector, rows);
    if (status != STORE_OK)
        return complain_of_store(call, status);
    if (rows->count == 0)
        return complain(call, EXIT_NO_MATCH, "no kernel's key starts with '%s'", prefix);
    if (catalog_is_one_kernel(rows))
        return report_rows(call, print_details);
    int64_t kernels = count_kernels(rows);
    return complain(call, EXIT_AMBIGUOUS,
                    "'%s' is ambiguous: it starts the keys of %" PRId64 " kernels, from %s to %s",
                    prefix, kernels, rows->entries[0].hash, rows->entries[rows->count - 1].hash);
}

/* Sums are floating-point, because damaged counts could overflow an integer. */
typedef struct totals {
    int64_t rows, size;
    double uses, run_nanoseconds;
} totals;

static totals add_up(const catalog *rows, size_t start, size_t end) {
    totals sum = {.rows = (int64_t)(end - start)};
    for (size_t i = start; i < end; i++) {
        sum.size += rows->entries[i].size;
        sum.uses += (double)rows->entries[i].uses;
        sum.run_nanoseconds += (double)rows->entries[i].run_nanoseconds;
    }
    return sum;
}

static void print_totals(const invocation *call, const char *label, totals sum) {
    if (call->json)
        printf("\"rows\": %" PRId64 ", \"size\": %" PRId64
               ", \"uses\": %.0f, \"run_nanoseconds\": %.0f",
               sum.rows, sum.size, sum.uses, sum.run_nanoseconds);
    else
        printf("%-8s  %7" PRId64 "  %10s  %9.0f  %10s\n", label, sum.rows,
               format_size(sum.size).text, sum.uses, format_duration(sum.run_nanoseconds).text);
}

static void print_tiers(invocation *call) {
    catalog *rows = &call->rows;
    sort_rows(rows, compare_tiers);
    for (size_t start = 0, end = 0; start < rows->count; start = end) {
        const catalog_entry *first = &rows->entries[start];
        while (end < rows->count && compare_tiers(first, &rows->entries[end]) == 0)
            end++;
        if (call->json) {
            fputs(start > 0 ? ", " : "", stdout);
            write_json_string(stdout, first->tier);
            fputs(": {", stdout);
        }
        print_totals(call, first->tier, add_up(rows, start, end));
        if (call->json)
            putchar('}');
    }
}

exit_code run_stats(invocation *call) {
    store_status status = catalog_list(call->cache, &call->selector, &call->rows);
    if (status != STORE_OK)
        return complain_of_store(call, status);
    const char *path = catalog_path(call->cache);
    struct stat file;
    bool exists = stat(path, &file) == 0;
    int64_t file_size = exists ? file.st_size : 0, kernels = count_kernels(&call->rows);
    totals all = add_up(&call->rows, 0, call->rows.count);
    if (call->json) {
        fputs("{\"path\": ", stdout);
        write_json_string(stdout, path);
        printf(", \"exists\": %s, \"file_size\": %" PRId64 ", \"kernels\": %" PRId64 ", ",
               exists ? "true" : "false", file_size, kernels);
        print_totals(call, "total", all);
        fputs(", \"tiers\": {", stdout);
        print_tiers(call);
        puts("}}");
    } else {
        printf("file      %s (%s)\n", path, exists ? format_size(file_size).text : "not created");
        printf("kernels   %" PRId64 "\n\n", kernels);
        printf("%-8s  %7s  %10s  %9s  %10s\n", "TIER", "ROWS", "SIZE", "USES", "RUN TIME");
        print_tiers(call);
        print_totals(call, "total", all);
    }
    return EXIT_DONE;
}

exit_code run_verify(invocation *call) {
    const catalog *damaged = &call->rows;
    store_status status = catalog_verify(call->cache, &call->rows);
    if (status != STORE_OK && status != STORE_DAMAGED)
        return complain_of_store(call, status);
    bool sound = status == STORE_OK && damaged->count == 0;
    if (call->json) {
        printf("{\"ok\": %s, \"database\": ", sound ? "true" : "false");
        write_json_string(stdout, status == STORE_OK ? "ok" : store_error(call->cache));
        printf(", \"rows\": %" PRId64 ", \"damaged\": ", damaged->total_rows);
        print_json_rows(damaged);
        puts("}");
    } else if (sound) {
        printf("ok: %s checked\n", format_count(damaged->total_rows, "row").text);
    } else {
        print_table(damaged);
        if (status == STORE_DAMAGED)
            printf("the database is damaged: %s; " REPAIR_ADVICE "\n", store_error(call->cache));
        else
            printf(
                "%zu of %s damaged (checksum mismatch); remove with 'jitcache purge --damaged'\n",
                damaged->count, format_count(damaged->total_rows, "row").text);
    }
    return sound ? EXIT_DONE : EXIT_DAMAGED;
}

exit_code run_purge(invocation *call) {
    const catalog *removed = &call->rows;
    store_status status = call->dry_run ? catalog_list(call->cache, &call->selector, &call->rows)
                                        : catalog_purge(call->cache, &call->selector, &call->rows);
    if (status != STORE_OK)
        return complain_of_store(call, status);
    int64_t count = (int64_t)removed->count, size = catalog_size(removed);
    if (call->json) {
        printf("{\"dry_run\": %s, \"reset\": %s, \"rows\": %" PRId64 ", \"size\": %" PRId64
               ", \"removed\": ",
               call->dry_run ? "true" : "false", removed->reset ? "true" : "false", count, size);
        print_json_rows(removed);
        puts("}");
    } else if (removed->reset) {
        puts("the cache was damaged, and is now empty");
    } else {
        print_table(removed);
        printf("%s %s (%s), leaving %s (%s)\n", call->dry_run ? "would remove" : "removed",
               format_count(count, "row").text, format_size(size).text,
               format_count(removed->total_rows - count, "row").text,
               format_size(removed->total_size - size).text);
    }
    return EXIT_DONE;
}
