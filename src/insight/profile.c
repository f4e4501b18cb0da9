/* The public profile: the runtime's sums for each kernel, as a table or as JSON. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/numbers.h"
#include "runtime/watch.h"

static int by_falling_time(const void *left, const void *right) {
    const tally *a = left, *b = right;
    return (a->nanoseconds < b->nanoseconds) - (a->nanoseconds > b->nanoseconds);
}

static void write_line(FILE *out, const tally *row, int64_t total_nanoseconds) {
    double bytes = (double)row->moved.read + (double)row->moved.written;
    fprintf(out, "%-12s  %-7s  %8" PRId64 "  %9s  %4.0f%%  %10s  %10s  %6.1f%s%s\n",
            row->kernel.text, row->tier, row->launches,
            format_duration((double)row->nanoseconds).text,
            100 * (double)row->nanoseconds / (double)greater(total_nanoseconds, 1),
            format_size(row->moved.read).text, format_size(row->moved.written).text,
            bytes / (double)greater(row->nanoseconds, 1), *row->fused ? "  " : "", row->fused);
}

static void write_table(FILE *out, const tallies *taken) {
    tally total = {.kernel = {"total"}, .tier = ""};
    for (size_t k = 0; k < taken->count; k++)
        tally_add(&total, &taken->rows[k]);
    fprintf(out, "%-12s  %-7s  %8s  %9s  %5s  %10s  %10s  %6s  %s\n", "KERNEL", "TIER", "LAUNCHES",
            "TIME", "SHARE", "READ", "WRITTEN", "GB/S", "FUSED");
    for (size_t k = 0; k < taken->count; k++)
        write_line(out, &taken->rows[k], total.nanoseconds);
    write_line(out, &total, total.nanoseconds);
}

static void write_json(FILE *out, const tallies *taken, const char *table) {
    fputs("{\"rows\": [", out);
    for (size_t k = 0; k < taken->count; k++) {
        const tally *row = &taken->rows[k];
        fprintf(out,
                "%s\n{\"name\": \"%s\", \"tier\": \"%s\", \"launches\": %" PRId64
                ", \"nanoseconds\": %" PRId64 ", \"bytes_read\": %" PRId64
                ", \"bytes_written\": %" PRId64 ", \"fused\": ",
                k ? "," : "", *row->kernel.text ? row->kernel.text : row->fused, row->tier,
                row->launches, row->nanoseconds, row->moved.read, row->moved.written);
        write_json_string(out, row->fused);
        putc('}', out);
    }
    fputs("],\n\"text\": ", out);
    write_json_string(out, table);
    fputs("}\n", out);
}

/* The JSON, which holds the table, or without one the table. NULL means no memory. */
static char *make_report(const tallies *taken, const char *table) {
    char *report = NULL;
    size_t size;
    FILE *out = open_text(&report, &size);
    if (!out)
        return NULL;
    if (table)
        write_json(out, taken, table);
    else
        write_table(out, taken);
    close_text(out, &report);
    return report;
}

jf_status jf_profile_begin(void) {
    return watch_begin_profile() ? JF_OK
                                 : fail(JF_ERROR_VALUE, "profile: one is being taken already");
}

jf_status jf_profile_end(jf_format format, char **report) {
    tallies taken;
    if (report)
        *report = NULL;
    if (format != JF_FORMAT_TEXT && format != JF_FORMAT_JSON)
        return fail(JF_ERROR_VALUE, "profile: the format must be text or JSON");
    if (!watch_end_profile(&taken))
        return fail(JF_ERROR_VALUE, "profile: none is being taken");
    if (report && !taken.incomplete) {
        if (taken.count)
            qsort(taken.rows, taken.count, sizeof *taken.rows, by_falling_time);
        char *table = *report = make_report(&taken, NULL);
        if (table && format == JF_FORMAT_JSON) {
            *report = make_report(&taken, table);
            free(table);
        }
    }
    free(taken.rows);
    return !report || *report ? JF_OK : fail_memory();
}
