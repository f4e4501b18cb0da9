#include "codegen/templates.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static int compare_name(const void *name, const void *entry) {
    return strcmp(name, ((const jfpp_definition *)entry)->name);
}

const char *template_find(const char *name) {
    const jfpp_definition *found =
        bsearch(name, templates, templates_count, sizeof *found, compare_name);
    return found ? found->text : NULL;
}

static const char *include(void *context, const char *name) {
    (void)context;
    return template_find(name);
}

/* Directives leave blank lines behind, which would double the size of a stored source. */
static void drop_blank_lines(char *text) {
    char *to = text;
    for (const char *line = text; *line;) {
        const char *end = strchrnul(line, '\n');
        size_t length = end - line + (*end == '\n');
        if (line + strspn(line, " ") < end)
            to = (char *)memmove(to, line, length) + length;
        line += length;
    }
    *to = '\0';
}

jf_status template_expand(const jfpp_definition *definitions, size_t count, const char *name,
                          char **source) {
    jfpp_request request = {.name = name,
                            .text = template_find(name),
                            .definitions = definitions,
                            .definition_count = count,
                            .include = include};
    jfpp_result result;
    jf_status status = JF_OK;
    if (jfpp_expand(&request, &result)) {
        drop_blank_lines(result.text);
        *source = result.text;
        result.text = NULL;
    } else {
        status = result.error ? fail(JF_ERROR_COMPILE, "%s", result.error) : fail_memory();
    }
    jfpp_result_free(&result);
    return status;
}
