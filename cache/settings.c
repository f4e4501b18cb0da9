/* Reads the cache's two settings, its directory and a size, for the runtime and jitcache alike. */
#include "store.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static store_location join(char directory[STORE_PATH_SIZE], const char *base, const char *rest) {
    int length = snprintf(directory, STORE_PATH_SIZE, "%s/%s", base, rest);
    return length >= 0 && length < STORE_PATH_SIZE ? STORE_LOCATED : STORE_BAD_PATH;
}

/* The XDG specification says to ignore a relative path. */
static const char *absolute_variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && value[0] == '/' ? value : NULL;
}

store_location store_locate(const char *setting, char directory[STORE_PATH_SIZE]) {
    directory[0] = '\0';
    if (!setting || !setting[0]) {
        const char *base = absolute_variable("XDG_CACHE_HOME");
        if (base)
            return join(directory, base, "jitfuse");
        base = absolute_variable("HOME");
        return base ? join(directory, base, ".cache/jitfuse") : STORE_NO_HOME;
    }
    if (strcmp(setting, "off") == 0)
        return STORE_OFF;
    if (setting[0] == '/')
        return join(directory, "", setting + 1);
    char working[STORE_PATH_SIZE];
    return getcwd(working, sizeof working) ? join(directory, working, setting) : STORE_BAD_PATH;
}

/* Returns the bytes in a unit such as "", "B", "k", "MB" or "GiB", or 0 if it is none. */
static int64_t unit_size(const char *unit) {
    static const char letters[] = "KkMmGgTt";
    if (!unit[0] || strcasecmp(unit, "B") == 0)
        return 1;
    const char *letter = strchr(letters, unit[0]);
    if (!letter)
        return 0;
    unit++;
    if (unit[0] == 'i' || unit[0] == 'I')
        unit++;
    if (unit[0] && strcasecmp(unit, "B") != 0)
        return 0;
    return (int64_t)1 << (10 * ((letter - letters) / 2 + 1));
}

/* strtod would take its decimal point from the host's locale. */
bool store_parse_size(const char *text, int64_t *bytes) {
    enum {
        FINEST_FRACTION = 1000000 /* times the largest unit, this fits in 63 bits */
    };
    if (!text || !isdigit((unsigned char)*text))
        return false;
    int64_t whole = 0, numerator = 0, denominator = 1;
    for (; isdigit((unsigned char)*text); text++)
        if (__builtin_mul_overflow(whole, 10, &whole) ||
            __builtin_add_overflow(whole, *text - '0', &whole))
            return false;
    if (text[0] == '.' && isdigit((unsigned char)text[1])) {
        for (text++; isdigit((unsigned char)*text); text++) {
            if (denominator < FINEST_FRACTION) {
                numerator = numerator * 10 + (*text - '0');
                denominator *= 10;
            }
        }
    }
    int64_t unit = unit_size(text), total;
    if (unit == 0 || (unit == 1 && numerator != 0) || __builtin_mul_overflow(whole, unit, &total) ||
        __builtin_add_overflow(total, unit * numerator / denominator, &total))
        return false;
    *bytes = total;
    return true;
}
