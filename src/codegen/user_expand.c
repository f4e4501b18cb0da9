/* Expands a user's template, with the op table, the hooks and a search path for includes. */
#include "codegen/user_internal.h"

#include "base/error.h"
#include "codegen/templates.h"

#include <stdarg.h>
#include <stdlib.h>

enum {
    MAX_REENTRY = 16 /* expansions inside one another's hooks */
};

bool user_is_identifier(const char *name) {
    return name && is_name(from_string(name)) && !is_digit(*name);
}

const char *user_skip_literal(const char *at, const char *end) {
    for (const char *inside = at + 1; inside < end && *inside != '\n';
         inside += *inside == '\\' ? 2 : 1)
        if (*inside == *at)
            return inside + 1;
    return NULL;
}

void user_print(buffer *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    for (size_t length = 64; jfpp_reserve(text, length);) {
        size_t room = text->capacity - text->length;
        va_list copy;
        va_copy(copy, arguments);
        length = (size_t)vsnprintf(text->data + text->length, room, format, copy);
        va_end(copy);
        if (length < room) {
            text->length += length;
            break;
        }
    }
    va_end(arguments);
}

jf_status user_print_template(buffer *text, const jfpp_definition *definitions, size_t count,
                              const char *name) {
    char *expansion;
    TRY(template_expand(definitions, count, name, &expansion));
    append(text, expansion, strlen(expansion));
    free(expansion);
    return JF_OK;
}

jf_status user_finish_text(jf_status status, buffer *text, char **string) {
    if (status == JF_OK && append(text, "", 1) && !text->failed) {
        *string = text->data;
        return JF_OK;
    }
    free(text->data);
    *string = NULL;
    return status == JF_OK ? fail_memory() : status;
}

const char *user_find_template(void *context, const char *name) {
    user_host *host = context;
    for (size_t k = 0; k < host->part_count; k++)
        if (strcmp(host->parts[k].name, name) == 0)
            return host->parts[k].text;
    bool is_op = strncmp(name, USER_OP_TEMPLATES, strlen(USER_OP_TEMPLATES)) == 0;
    const char *text = is_op ? NULL : jfpp_search(&host->files, host->include_path, name);
    return text || *host->files.problem ? text : template_find(name);
}

static jf_status judge(const jfpp_files *files, const jfpp_result *result) {
    if (files->out_of_memory || (!result->text && !result->error))
        return fail_memory();
    if (*files->problem)
        return fail(JF_ERROR_TEMPLATE, "cannot read the template %s", files->problem);
    return result->error ? fail(JF_ERROR_TEMPLATE, "%s", result->error) : JF_OK;
}

jf_status user_expand(user_host *host, jfpp_request request, jfpp_result *result) {
    static _Thread_local int depth;
    if (depth == MAX_REENTRY)
        return fail(JF_ERROR_TEMPLATE, "hooks expand templates more than %d deep", MAX_REENTRY);
    jfpp_hook *hooks;
    TRY(user_list_hooks(&hooks, &request.hook_count));
    request.hooks = hooks;
    request.context = host;
    request.include = user_find_template;
    request.expand_op = user_expand_op;

    depth++;
    jfpp_expand(&request, result);
    depth--;
    jf_status status = judge(&host->files, result);
    if (status != JF_OK)
        jfpp_result_free(result);
    jfpp_files_free(&host->files);
    free(hooks);
    return status;
}

static jf_status check_template(const jf_template *source) {
    TRY(check_struct("preprocess", source, sizeof *source));
    if (!source->text)
        return fail(JF_ERROR_VALUE, "the template has no text");
    if (source->definition_count < 0 || (source->definition_count && !source->definitions))
        return fail(JF_ERROR_VALUE, "the template lacks its %d definitions",
                    source->definition_count);
    for (int k = 0; k < source->definition_count; k++) {
        const jf_definition *given = &source->definitions[k];
        if (!given->name || !is_name(from_string(given->name)))
            return fail(JF_ERROR_VALUE,
                        "a definition needs a name of letters, digits and _, not '%s'",
                        given->name ? given->name : "");
        if (!given->text)
            return fail(JF_ERROR_VALUE, "the definition '%s' has no text", given->name);
    }
    return JF_OK;
}

jf_status user_preprocess(const jf_template *source, char **text) {
    if (!text)
        return fail(JF_ERROR_VALUE, "there is no place for the text");
    *text = NULL;
    TRY(check_template(source));
    size_t count = (size_t)source->definition_count;
    jfpp_definition *definitions = calloc(count + 1, sizeof *definitions);
    if (!definitions)
        return fail_memory();
    for (size_t k = 0; k < count; k++)
        definitions[k] =
            (jfpp_definition){source->definitions[k].name, source->definitions[k].text};

    user_host host = {.include_path = source->include_path};
    jfpp_request request = {.name = source->name,
                            .text = source->text,
                            .definitions = definitions,
                            .definition_count = count};
    jfpp_result result = {0};
    jf_status status = user_expand(&host, request, &result);
    *text = result.text;
    result.text = NULL;
    jfpp_result_free(&result);
    free(definitions);
    return status;
}
