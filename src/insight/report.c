/* Writes an explanation as text, as Graphviz, or as JSON, which also holds the other two. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "backend/backend.h"
#include "base/error.h"
#include "codegen/source.h"
#include "device/device.h"
#include "insight/explanation.h"
#include "runtime/builds.h"
#include "runtime/settings.h"

static void write_shape(FILE *out, const node *n) {
    for (int axis = 0; axis < n->rank; axis++)
        fprintf(out, "%s%" PRId64, axis ? ", " : "", n->shape[axis]);
}

static void write_array(FILE *out, const explained_array *array) {
    fprintf(out, "a%d %s[", array->number, dtypes[array->node->dtype].name);
    write_shape(out, array->node);
    putc(']', out);
}

/* The first stage's loops, without those that run once. A call has none. */
static void write_loops(FILE *out, const group *g, const char *opening, const char *separator) {
    const stage *first = &g->stages[0];
    for (int axis = 0; !g->calls && axis < first->rank; axis++) {
        if (first->extents[axis] > 1) {
            fprintf(out, "%s%" PRId64, opening, first->extents[axis]);
            opening = separator;
        }
    }
}

static void write_heading(FILE *out, const step *s, int index) {
    fprintf(out, "step %d: %s%s", index, s->g->routine ? "routine" : "kernel ", s->name.text);
    for (const char **key = s->keys; *key && key[1]; key++)
        fprintf(out, " then %s", build_name(key[1], strlen(key[1])).text);
    if (s->g->device)
        fprintf(out, " on %s", device_name(s->g->device));
    if (s->g->stage_count > 1)
        fprintf(out, ", %d stages", s->g->stage_count);
    write_loops(out, s->g, ", over ", " x ");
}

/* ---- Text ---- */

static void write_role(FILE *out, const step *s, array_role role, const char *verb) {
    for (const explained_array *array = s->arrays; array < s->arrays_end; array++) {
        if (array->role != role)
            continue;
        fprintf(out, "  %-8s", verb);
        write_array(out, array);
        if (role != ROLE_INPUT)
            fprintf(out, ": %s", array->reason.clause);
        putc('\n', out);
    }
}

static void write_text(FILE *out, const explanation *found) {
    if (!found->count)
        fputs("nothing is left to compute\n", out);
    for (int index = 0; index < found->count; index++) {
        const step *s = &found->steps[index];
        char line[SUMMARY_LINE_SIZE];
        summary_line(s->g, line);
        fputs(index ? "\n" : "", out);
        write_heading(out, s, index);
        fprintf(out, "\n  %-8s%s\n", s->g->calls ? "runs" : "fuses", line);
        write_role(out, s, ROLE_INPUT, "reads");
        write_role(out, s, ROLE_TEMPORARY, "holds");
        write_role(out, s, ROLE_OUTPUT, "writes");
        fprintf(out, "  moves   %s in, %s out\n", format_size(s->moved.read).text,
                format_size(s->moved.written).text);
    }
}

/* ---- Graphviz ---- */

/* Users' names have neither quotes nor backslashes, but Graphviz wants UTF-8 and reads entities. */
static void write_label(FILE *out, const char *text) {
    for (size_t length; *text; text += length ? length : 1) {
        length = character_length(text);
        if (!length || *text == '&')
            fputs(length ? "&amp;" : "?", out);
        else
            fwrite(text, 1, length, out);
    }
}

static void write_graphviz(FILE *out, const explanation *found) {
    fputs("digraph plan {\n  node [fontname=\"sans-serif\"];\n  edge [fontname=\"sans-serif\"];\n",
          out);
    int next_number = 0;
    for (int index = 0; index < found->count; index++) {
        const step *s = &found->steps[index];
        char line[SUMMARY_LINE_SIZE];
        summary_line(s->g, line);
        fprintf(out, "  step%d [shape=box, label=\"", index);
        write_heading(out, s, index);
        fputs("\\n", out);
        write_label(out, line);
        fprintf(out, "\\n%s in, %s out\"];\n", format_size(s->moved.read).text,
                format_size(s->moved.written).text);
        for (const explained_array *array = s->arrays; array < s->arrays_end; array++) {
            bool is_new = array->number == next_number;
            next_number += is_new;
            if (array->role == ROLE_TEMPORARY)
                continue;
            if (is_new) {
                fprintf(out, "  a%d [label=\"", array->number);
                write_array(out, array);
                fputs("\"];\n", out);
            }
            if (array->role == ROLE_INPUT)
                fprintf(out, "  a%d -> step%d;\n", array->number, index);
            else
                fprintf(out, "  step%d -> a%d [label=\" %s\"];\n", index, array->number,
                        array->reason.word);
        }
    }
    fputs("}\n", out);
}

/* ---- JSON ---- */

/* The native tier's -m options, in the source itself, so that it compiles with none. */
static void write_target(FILE *out, const char *options) {
    static const char *const pragmas[][2] = {
        {"#ifdef __clang__\n#pragma clang attribute push(__attribute__((target(\"",
         "\"))), apply_to = function)\n"},
        {"#else\n#pragma GCC target(\"", "\")\n#endif\n"},
    };
    for (int k = 0; k < 2; k++) {
        const char *before = pragmas[k][0];
        for (const char *at = options; (at = strstr(at, " -m")); before = ",") {
            at += strlen(" -m");
            fprintf(out, "%s%.*s", before, (int)strcspn(at, " "), at);
        }
        fputs(pragmas[k][1], out);
    }
}

static jf_status write_cpu_source(FILE *out, const char *key) {
    isa_level isa = settings_isa();
    const char *options = native_options(isa);
    bool has_target = strstr(options, " -m");
    char *body, *source = NULL;
    size_t size;
    TRY(source_from_key(key, TIER_NATIVE, isa, &body));
    FILE *text = open_text(&source, &size);
    if (text) {
        fprintf(text, "/* jitfuse compiles this with %s */\n", options);
        if (has_target)
            write_target(text, options);
        fputs(body, text);
        if (has_target)
            fputs("\n#ifdef __clang__\n#pragma clang attribute pop\n#endif\n", text);
    }
    free(body);
    if (!text || !close_text(text, &source))
        return fail_memory();
    write_json_string(out, source);
    free(source);
    return JF_OK;
}

static jf_status write_device_source(FILE *out, device_id device, const char *key) {
    char *source;
    TRY(device_source(device_kind_of(device), key, &source));
    write_json_string(out, source);
    free(source);
    return JF_OK;
}

/* `key` is NULL for a routine. */
static jf_status write_json_code(FILE *out, device_id device, const char *key) {
    fputs(", \"key\": ", out);
    write_json_string(out, key ? key : "");
    fputs(key ? ", \"source\": " : ", \"source\": \"\"", out);
    return !key     ? JF_OK
           : device ? write_device_source(out, device, key)
                    : write_cpu_source(out, key);
}

static jf_status write_json_followers(FILE *out, const step *s) {
    fputs(", \"then\": [", out);
    for (const char **key = s->keys; *key && key[1]; key++) {
        fprintf(out, "%s{\"kind\": \"kernel\", \"name\": \"%s\"", key == s->keys ? "" : ", ",
                build_name(key[1], strlen(key[1])).text);
        TRY(write_json_code(out, s->g->device, key[1]));
        putc('}', out);
    }
    putc(']', out);
    return JF_OK;
}

static void write_json_arrays(FILE *out, const step *s, array_role role, const char *name) {
    const char *separator = "";
    fprintf(out, ", \"%s\": [", name);
    for (const explained_array *array = s->arrays; array < s->arrays_end; array++) {
        if (array->role != role)
            continue;
        fprintf(out, "%s{\"name\": \"a%d\", \"dtype\": \"%s\", \"shape\": [", separator,
                array->number, dtypes[array->node->dtype].name);
        write_shape(out, array->node);
        if (role == ROLE_INPUT)
            fputs("], \"reason\": null}", out);
        else
            fprintf(out, "], \"reason\": \"%s\"}", array->reason.word);
        separator = ", ";
    }
    putc(']', out);
}

static jf_status write_json_step(FILE *out, const step *s) {
    fused_ops fused;
    summary_ops(s->g, &fused);
    fprintf(out, "{\"kind\": \"%s\", \"name\": \"%s\", \"fused\": {",
            s->g->routine ? "routine" : "kernel",
            s->g->routine ? s->g->routine->name : s->name.text);
    for (int k = 0; k < fused.count; k++) {
        fputs(k ? ", " : "", out);
        write_json_string(out, fused.each[k].name);
        fprintf(out, ": %d", fused.each[k].uses);
    }
    fputs("}, \"shape\": [", out);
    write_loops(out, s->g, "", ", ");
    fprintf(out, "], \"bytes_read\": %" PRId64 ", \"bytes_written\": %" PRId64, s->moved.read,
            s->moved.written);
    write_json_arrays(out, s, ROLE_INPUT, "inputs");
    write_json_arrays(out, s, ROLE_TEMPORARY, "temporaries");
    write_json_arrays(out, s, ROLE_OUTPUT, "outputs");
    TRY(write_json_code(out, s->g->device, *s->keys));
    if (s->g->device) {
        fprintf(out, ", \"device\": \"%s\"", device_name(s->g->device));
        TRY(write_json_followers(out, s));
    }
    putc('}', out);
    return JF_OK;
}

static jf_status write_json_view(FILE *out, const explanation *found, const char *name,
                                 void (*write_view)(FILE *, const explanation *)) {
    char *view = NULL;
    size_t size;
    FILE *text = open_text(&view, &size);
    if (text)
        write_view(text, found);
    if (!text || !close_text(text, &view))
        return fail_memory();
    fprintf(out, ",\n\"%s\": ", name);
    write_json_string(out, view);
    free(view);
    return JF_OK;
}

static jf_status write_json(FILE *out, const explanation *found) {
    fputs("{\"steps\": [", out);
    for (int index = 0; index < found->count; index++) {
        fputs(index ? ",\n" : "\n", out);
        TRY(write_json_step(out, &found->steps[index]));
    }
    putc(']', out);
    TRY(write_json_view(out, found, "text", write_text));
    TRY(write_json_view(out, found, "graphviz", write_graphviz));
    fputs("}\n", out);
    return JF_OK;
}

jf_status explanation_write(const explanation *found, jf_format format, FILE *out) {
    if (format == JF_FORMAT_JSON)
        return write_json(out, found);
    (format == JF_FORMAT_TEXT ? write_text : write_graphviz)(out, found);
    return JF_OK;
}
