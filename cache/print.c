/* Formats rows for jitcache. A damaged row may hold any bytes and any numbers. */
#include "print.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static short_text format_time(double seconds) {
    const double year_10000 = 253402300800.0;
    time_t whole = seconds > 0 && seconds < year_10000 ? (time_t)seconds : 0;
    struct tm parts;
    short_text result;
    strftime(result.text, sizeof result.text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&whole, &parts));
    return result;
}

void print_table(const catalog *rows) {
    if (rows->count > 0)
        printf("%-*s  %-6s  %-14s  %10s  %9s  %10s  %s\n", SHORT_HASH_DIGITS, "KEY", "TIER",
               "TARGET", "SIZE", "USES", "RUN TIME", "LAST USED");
    for (size_t i = rows->count; i-- > 0;) {
        const catalog_entry *row = &rows->entries[i];
        printf("%.*s  %-6s  %-14s  %10s  %9" PRId64 "  %10s  %s\n", SHORT_HASH_DIGITS, row->hash,
               row->tier, row->target, format_size(row->size).text, row->uses,
               format_duration((double)row->run_nanoseconds).text,
               format_time(row->last_used).text);
    }
}

static void print_section(const char *title, const char *text) {
    size_t length = strlen(text);
    printf("--- %s ---\n%s%s", title, text, length > 0 && text[length - 1] != '\n' ? "\n" : "");
}

void print_details(const catalog *rows) {
    for (size_t i = rows->count; i-- > 0;) {
        const catalog_entry *row = &rows->entries[i];
        printf("hash       %s\n", row->hash);
        printf("tier       %s\n", row->tier);
        printf("compiler   %s\n", row->compiler);
        printf("options    %s\n", row->options);
        printf("target     %s\n", row->target);
        printf("build      %s\n", row->build);
        printf("size       %s, of which code %s\n", format_size(row->size).text,
               format_size(row->code_size).text);
        printf("uses       %" PRId64 "\n", row->uses);
        printf("run time   %s\n", format_duration((double)row->run_nanoseconds).text);
        printf("created    %s\n", format_time(row->created).text);
        printf("last used  %s\n", format_time(row->last_used).text);
        printf("checksum   %s\n", row->intact ? "ok" : "DAMAGED");
        if (*row->tuning)
            print_section("tuning", row->tuning);
        print_section("key", row->key);
        print_section("source", row->source);
        if (i > 0)
            putchar('\n');
    }
}

static void print_json_member(const char *name, const char *text) {
    printf(", \"%s\": ", name);
    write_json_string(stdout, text);
}

static void print_json_row(const catalog_entry *row) {
    printf("{\"hash\": \"%s\"", row->hash);
    print_json_member("tier", row->tier);
    print_json_member("compiler", row->compiler);
    print_json_member("options", row->options);
    print_json_member("target", row->target);
    print_json_member("build", row->build);
    printf(", \"size\": %" PRId64 ", \"uses\": %" PRId64 ", \"run_nanoseconds\": %" PRId64,
           row->size, row->uses, row->run_nanoseconds);
    print_json_member("created", format_time(row->created).text);
    print_json_member("last_used", format_time(row->last_used).text);
    if (row->key) {
        printf(", \"code_size\": %" PRId64 ", \"intact\": %s", row->code_size,
               row->intact ? "true" : "false");
        print_json_member("tuning", row->tuning);
        print_json_member("key", row->key);
        print_json_member("source", row->source);
    }
    putchar('}');
}

void print_json_rows(const catalog *rows) {
    putchar('[');
    for (size_t i = rows->count; i-- > 0;) {
        fputs("\n  ", stdout);
        print_json_row(&rows->entries[i]);
        putchar(i > 0 ? ',' : '\n');
    }
    putchar(']');
}
