/* jitcache, the command that inspects, trims and moves the kernel cache: its arguments and help.
 * One table of options serves getopt_long, the check of what each command takes, and --help. */
#include "commands.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum option_name {
    OPTION_KEY,
    OPTION_TIER,
    OPTION_OLDER_THAN,
    OPTION_LARGER_THAN,
    OPTION_DAMAGED,
    OPTION_MAX_SIZE,
    OPTION_ALL,
    OPTION_DRY_RUN,
    OPTION_JSON,
    OPTION_CACHE,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT
} option_name;

/* Sets of options, a bit for each. */
enum {
    FILTERS = 1 << OPTION_KEY | 1 << OPTION_TIER | 1 << OPTION_OLDER_THAN |
              1 << OPTION_LARGER_THAN | 1 << OPTION_DAMAGED,
    SELECTORS = FILTERS | 1 << OPTION_MAX_SIZE | 1 << OPTION_ALL,
    COMMON = 1 << OPTION_JSON | 1 << OPTION_CACHE | 1 << OPTION_HELP | 1 << OPTION_VERSION,
};

static const struct {
    const char *name, *value, *help;
} options[OPTION_COUNT] = {
    [OPTION_KEY] = {"key", "PREFIX", "rows whose key starts with these hex digits"},
    [OPTION_TIER] = {"tier", "TIER", "rows of one tier: tcc, native, cuda or opencl"},
    [OPTION_OLDER_THAN] = {"older-than", "AGE", "rows not used for AGE: 90s, 15m, 12h, 30d, 2w"},
    [OPTION_LARGER_THAN] = {"larger-than", "SIZE", "rows larger than SIZE: 5000, 64K, 1.5M"},
    [OPTION_DAMAGED] = {"damaged", NULL, "rows whose checksum fails"},
    [OPTION_MAX_SIZE] = {"max-size", "SIZE", "the least recently used, until the cache fits SIZE"},
    [OPTION_ALL] = {"all", NULL, "every row; alone, it also repairs a damaged file"},
    [OPTION_DRY_RUN] = {"dry-run", NULL, "report what would go, and remove nothing"},
    [OPTION_JSON] = {"json", NULL, "write the report, or the error, as JSON"},
    [OPTION_CACHE] = {"cache", "DIR", "default: $JITFUSE_CACHE, or else ~/.cache/jitfuse"},
    [OPTION_HELP] = {"help", NULL, "print this help"},
    [OPTION_VERSION] = {"version", NULL, "print the version"},
};

typedef struct command {
    const char *name, *operand, *summary, *details;
    int takes; /* options besides the common ones */
    exit_code (*run)(invocation *call);
} command;

static const command commands[] = {
    {"list", NULL, "List the stored kernels, most recently used first",
     "A kernel has a row for each tier, compiler and target that it was compiled for.\n"
     "A row is listed if it meets every selector given.",
     FILTERS, run_list},
    {"show", "KEY", "Show one kernel's key text, source, size and uses",
     "KEY is the start of the kernel's hash, as 'jitcache list' prints it.\n"
     "Each of the kernel's rows is shown.",
     0, run_show},
    {"stats", NULL, "Sum up the cache, by tier",
     "A row's size is that of its key, source and code. The file is somewhat larger.", 0,
     run_stats},
    {"verify", NULL, "Check the database and every row's checksum",
     "It repairs nothing, and exits with 1 if it finds damage.", 0, run_verify},
    {"purge", NULL, "Remove rows, and list those that went",
     "At least one selector is needed. A row goes if it meets every selector given.",
     SELECTORS | 1 << OPTION_DRY_RUN, run_purge},
    {"export", "FILE", "Write this build's rows to a bundle, for other machines",
     "A row is written if it meets every selector given. Rows of other builds are left out.",
     FILTERS & ~(1 << OPTION_DAMAGED), run_export},
    {"import", "FILE", "Add a bundle's rows to the cache",
     "A bundle that is damaged, or from another build, is refused whole, with exit code 8.\n"
     "A bundle is code that jitfuse will run: import only those whose source you trust.",
     0, run_import},
    {"doctor", NULL, "Report the CPU, compiler, libraries, cache and changed settings",
     "It creates and repairs nothing, and exits with 7 if it finds a problem.", 0, run_doctor},
};

enum {
    COMMAND_COUNT = sizeof commands / sizeof *commands
};

typedef struct command_line {
    int given;
    const char *values[OPTION_COUNT];
    const char *words[3]; /* the command, its operand, and the first word too many */
    size_t word_count;
    char mistake[256]; /* the first that was found */
} command_line;

static void print_choice(const char *dashes, const char *name, const char *value,
                         const char *help) {
    enum {
        HELP_COLUMN = 23
    };
    int width = printf("  %s%s %s", dashes, name, value ? value : "");
    printf("%*s%s\n", HELP_COLUMN - width, "", help);
}

static void print_options(const char *title, int set) {
    if (set)
        printf("\n%s:\n", title);
    for (int i = 0; i < OPTION_COUNT; i++)
        if (set & 1 << i)
            print_choice("--", options[i].name, options[i].value, options[i].help);
}

static void print_help(const command *chosen) {
    if (chosen) {
        printf("Usage: jitcache %s [OPTION]...%s%s\n%s.\n\n%s\n", chosen->name,
               chosen->operand ? " " : "", chosen->operand ? chosen->operand : "", chosen->summary,
               chosen->details);
        print_options("Selectors", chosen->takes & SELECTORS);
        print_options("Options", (chosen->takes & ~SELECTORS) | COMMON);
        return;
    }
    puts("Usage: jitcache COMMAND [OPTION]...\n"
         "Inspect, trim and move jitfuse's cache of compiled kernels.\n\nCommands:");
    for (int i = 0; i < COMMAND_COUNT; i++)
        print_choice("", commands[i].name, commands[i].operand, commands[i].summary);
    print_options("Options", COMMON);
    puts("\nExit codes:\n"
         "  0  done\n"
         "  1  the cache is damaged\n"
         "  2  bad arguments\n"
         "  3  no kernel has that KEY, or there is nothing to export\n"
         "  4  several kernels have that KEY\n"
         "  5  the cache or FILE cannot be used, or the report cannot be written\n"
         "  6  another process kept the cache locked\n"
         "  7  doctor found a problem\n"
         "  8  the bundle is refused\n\n"
         "'jitcache COMMAND --help' describes one command.");
}

/* What getopt_long returns for an option, clear of every character. */
enum {
    FIRST_OPTION_CODE = 256
};

static void note_mistake(command_line *line, const char *before, const char *word,
                         const char *after) {
    if (!line->mistake[0])
        snprintf(line->mistake, sizeof line->mistake, "%s%.100s%s", before, word, after);
}

static void note_option(command_line *line, int option) {
    /* Keeping only the last of two selectors would remove rows that the user did not mean. */
    if (line->values[option])
        note_mistake(line, "--", options[option].name, " is given twice");
    line->given |= 1 << option;
    line->values[option] = optarg;
}

static void note_word(command_line *line, const char *word) {
    if (line->word_count < sizeof line->words / sizeof *line->words)
        line->words[line->word_count++] = word;
}

/* Reads on past a mistake, since a later --json decides how it is reported. */
static void read_command_line(int count, char **arguments, command_line *line) {
    struct option table[OPTION_COUNT + 1] = {0};
    for (int i = 0; i < OPTION_COUNT; i++)
        table[i] = (struct option){.name = options[i].name,
                                   .has_arg = options[i].value ? required_argument : no_argument,
                                   .val = FIRST_OPTION_CODE + i};
    /* The leading '-' has words returned in order, as code 1, even under POSIXLY_CORRECT. */
    for (int code; (code = getopt_long(count, arguments, "-:h", table, NULL)) != -1;) {
        if (code >= FIRST_OPTION_CODE)
            note_option(line, code - FIRST_OPTION_CODE);
        else if (code == 'h')
            line->given |= 1 << OPTION_HELP;
        else if (code == 1)
            note_word(line, optarg);
        else if (optopt >= FIRST_OPTION_CODE)
            note_mistake(line, "--", options[optopt - FIRST_OPTION_CODE].name,
                         code == ':' ? " needs a value" : " takes no value");
        else if (optopt != 0)
            note_mistake(line, "unknown option '-", (char[]){(char)optopt, '\0'}, "'");
        else
            note_mistake(line, "unknown option '", arguments[optind - 1], "'");
    }
    for (int i = optind; i < count; i++)
        note_word(line, arguments[i]);
}

static bool is_hash_prefix(const char *text) {
    size_t length = strspn(text, "0123456789abcdefABCDEF");
    return length > 0 && length <= (size_t)STORE_HASH_SIZE * 2 && !text[length];
}

static bool is_tier(const char *text) {
    static const char *const tiers[] = {"tcc", "native", "cuda", "opencl"};
    for (size_t i = 0; i < sizeof tiers / sizeof *tiers; i++)
        if (strcmp(text, tiers[i]) == 0)
            return true;
    return false;
}

/* The unit is required: a bare 30 meant as days and read as seconds would empty the cache. */
static bool parse_age(const char *text, int64_t *seconds) {
    static const char units[] = "smhdw";
    static const int64_t unit_seconds[] = {1, 60, 3600, 86400, 604800};
    if (!isdigit((unsigned char)text[0]))
        return false;
    char *end;
    errno = 0;
    int64_t count = strtoll(text, &end, 10);
    const char *unit = end[0] && !end[1] ? strchr(units, end[0]) : NULL;
    return errno == 0 && unit &&
           !__builtin_mul_overflow(count, unit_seconds[unit - units], seconds);
}

static exit_code read_selector(const command_line *line, invocation *call) {
    catalog_selector *selector = &call->selector;
    const char *age = line->values[OPTION_OLDER_THAN], *larger = line->values[OPTION_LARGER_THAN],
               *limit = line->values[OPTION_MAX_SIZE];
    selector->prefix = line->words[1] && !call->file ? line->words[1] : line->values[OPTION_KEY];
    selector->tier = line->values[OPTION_TIER];
    selector->damaged = line->given & 1 << OPTION_DAMAGED;
    if (selector->prefix && !is_hash_prefix(selector->prefix))
        return complain(call, EXIT_USAGE,
                        "'%s' is not a key: give 1 to 32 hex digits, as 'jitcache list' prints",
                        selector->prefix);
    if (selector->tier && !is_tier(selector->tier))
        return complain(call, EXIT_USAGE, "'%s' is not a tier: give tcc, native, cuda or opencl",
                        selector->tier);
    if (age && !parse_age(age, &selector->older_than))
        return complain(call, EXIT_USAGE,
                        "'%s' is not an age: give a whole number and s, m, h, d or w, as in 30d",
                        age);
    const char *bad_size = larger && !store_parse_size(larger, &selector->larger_than) ? larger
                           : limit && !store_parse_size(limit, &selector->max_size)    ? limit
                                                                                       : NULL;
    if (bad_size)
        return complain(call, EXIT_USAGE,
                        "'%s' is not a size: give bytes, or a number and K, M, G or T, as in 512M",
                        bad_size);
    return EXIT_DONE;
}

static exit_code check_usage(const command_line *line, const command *chosen, invocation *call) {
    for (int i = 0; i < OPTION_COUNT; i++)
        if (line->given & ~(chosen->takes | COMMON) & 1 << i)
            return complain(call, EXIT_USAGE, "%s does not take --%s; see 'jitcache %s --help'",
                            chosen->name, options[i].name, chosen->name);
    const char *extra = line->words[chosen->operand ? 2 : 1];
    if (extra)
        return complain(call, EXIT_USAGE, "unexpected argument '%s'; see 'jitcache %s --help'",
                        extra, chosen->name);
    bool takes_file = chosen->run == run_export || chosen->run == run_import;
    if (chosen->operand && !line->words[1])
        return complain(call, EXIT_USAGE, "%s needs a %s%s", chosen->name, chosen->operand,
                        takes_file ? "" : ", as 'jitcache list' prints");
    if (takes_file)
        call->file = line->words[1];
    if (chosen->run == run_purge && !(line->given & SELECTORS))
        return complain(call, EXIT_USAGE,
                        "purge needs a selector: --key, --tier, --older-than, --larger-than, "
                        "--damaged, --max-size or --all");
    /* An unset variable in a script must not send a purge to the default cache. */
    if (call->directory && !call->directory[0])
        return complain(call, EXIT_USAGE, "--cache needs a directory");
    return read_selector(line, call);
}

static exit_code open_cache(invocation *call) {
    const char *given = call->directory;
    char directory[STORE_PATH_SIZE];
    switch (store_locate(given ? given : getenv("JITFUSE_CACHE"), directory)) {
    case STORE_OFF:
        return complain(call, EXIT_UNUSABLE, "the cache is off; name a directory with --cache");
    case STORE_NO_HOME:
        return complain(call, EXIT_UNUSABLE,
                        "neither XDG_CACHE_HOME nor HOME is set; name a directory with --cache");
    case STORE_BAD_PATH:
        return complain(call, EXIT_UNUSABLE,
                        "the cache's path is too long, or the working directory is gone");
    case STORE_LOCATED:
        break;
    }
    call->cache = catalog_open(directory);
    return call->cache ? EXIT_DONE : complain(call, EXIT_UNUSABLE, "out of memory");
}

static const command *find_command(const char *name) {
    for (int i = 0; name && i < COMMAND_COUNT; i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    return NULL;
}

static exit_code run(const command_line *line, invocation *call) {
    if (line->mistake[0])
        return complain(call, EXIT_USAGE, "%s; see 'jitcache --help'", line->mistake);
    const command *chosen = find_command(line->words[0]);
    if (line->words[0] && !chosen)
        return complain(call, EXIT_USAGE, "unknown command '%s'; see 'jitcache --help'",
                        line->words[0]);
    if (line->given & 1 << OPTION_HELP) {
        print_help(chosen);
        return EXIT_DONE;
    }
    if (line->given & 1 << OPTION_VERSION) {
        puts("jitcache " JITFUSE_VERSION);
        return EXIT_DONE;
    }
    if (!chosen)
        return complain(
            call, EXIT_USAGE,
            "give a command: list, show, stats, verify, purge, export, import or doctor; "
            "see 'jitcache --help'");
    exit_code code = check_usage(line, chosen, call);
    if (code == EXIT_DONE && chosen->run != run_doctor)
        code = open_cache(call);
    return code == EXIT_DONE ? chosen->run(call) : code;
}

int main(int count, char **arguments) {
    command_line line = {0};
    read_command_line(count, arguments, &line);
    invocation call = {.directory = line.values[OPTION_CACHE],
                       .selector = CATALOG_EVERYTHING,
                       .json = line.given & 1 << OPTION_JSON,
                       .dry_run = line.given & 1 << OPTION_DRY_RUN};
    exit_code code = run(&line, &call);
    catalog_free(&call.rows);
    store_close(call.cache);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("jitcache: cannot write the report");
        return EXIT_UNUSABLE;
    }
    return (int)code;
}
