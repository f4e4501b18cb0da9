/* From a key to its text. The key's first line says what expands it. A template's key is
 *
 *     gpu template
 *     gpu/routines/sort.jf
 *     NAME=text
 *
 * with a line for each definition. A tab follows each newline within a text. */
#include "device/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "codegen/templates.h"
#include "device/fused/fused.h"
#include "device/user/code.h"

#define TEMPLATE_LINE "gpu template\n"

static bool starts_with(const char *key, const char *start) {
    return strncmp(key, start, strlen(start)) == 0;
}

char *template_key(const char *name, const jfpp_definition *definitions, size_t count) {
    size_t size = sizeof TEMPLATE_LINE + strlen(name) + 1;
    for (size_t i = 0; i < count; i++)
        size += strlen(definitions[i].name) + 2 * strlen(definitions[i].text) + 2;
    char *key = malloc(size);
    if (!key)
        return NULL;
    char *end = stpcpy(stpcpy(stpcpy(key, TEMPLATE_LINE), name), "\n");
    for (size_t i = 0; i < count; i++) {
        end = stpcpy(stpcpy(end, definitions[i].name), "=");
        for (const char *text = definitions[i].text; *text; text++) {
            *end++ = *text;
            if (*text == '\n')
                *end++ = '\t';
        }
        end = stpcpy(end, "\n");
    }
    return key;
}

void key_title(const char *key, char *title, size_t size) {
    if (starts_with(key, TEMPLATE_LINE))
        key += strlen(TEMPLATE_LINE);
    snprintf(title, size, "%.*s", (int)strcspn(key, "\n"), key);
}

jf_status device_expand(device_kind kind, const char *name, const jfpp_definition *definitions,
                        size_t count, char **source) {
    if (!template_find(name))
        return fail(JF_ERROR_COMPILE, "there is no template %s", name);
    jfpp_definition *all = malloc((template_names_count + count + 1) * sizeof *all), *end = all;
    if (!all)
        return fail_memory();
    end = mempcpy(end, template_names, template_names_count * sizeof *all);
    *end++ = (jfpp_definition){"DIALECT", device_name(device_with(kind, 0))};
    for (size_t i = 0; i < count; i++)
        *end++ = definitions[i];
    jf_status status = template_expand(all, end - all, name, source);
    free(all);
    return status;
}

/* Ends the line that `*text` starts, in place, and moves on to the next. */
static char *take_line(char **text) {
    char *line = *text, *to = line, *from = line;
    while (*from && (*from != '\n' || from[1] == '\t')) {
        *to = *from;
        from += *to++ == '\n' ? 2 : 1;
    }
    *text = from + (*from != '\0');
    *to = '\0';
    return line;
}

static jf_status template_source(device_kind kind, const char *lines, char **source) {
    size_t most = 1, count = 0;
    for (const char *at = lines; *at; at++)
        most += *at == '\n';
    jfpp_definition *definitions = malloc(most * sizeof *definitions + strlen(lines) + 1);
    if (!definitions)
        return fail_memory();
    char *rest = memcpy(definitions + most, lines, strlen(lines) + 1);
    const char *name = take_line(&rest);
    while (*rest) {
        char *text = take_line(&rest);
        definitions[count].name = strsep(&text, "=");
        definitions[count++].text = text ? text : "";
    }
    jf_status status = device_expand(kind, name, definitions, count, source);
    free(definitions);
    return status;
}

jf_status device_source(device_kind kind, const char *key, char **source) {
    if (starts_with(key, TEMPLATE_LINE))
        return template_source(kind, key + strlen(TEMPLATE_LINE), source);
    if (starts_with(key, "gpu fused"))
        return fused_source(kind, key, source);
    if (starts_with(key, "gpu code"))
        return code_source(kind, key, source);
    return fail(JF_ERROR_COMPILE, "this is not the key of a GPU kernel: %.40s", key);
}
