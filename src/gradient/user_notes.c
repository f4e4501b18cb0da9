/* Notes are strings, one after another, each with its NUL. An empty one stands for NULL.
 *
 *   expression, name, and with gradients: each input's name and gradient
 *   key, name, and with gradients: the header, each input's gradient, each datum's name with its
 *       dtype and value as bytes, an empty string, bytes for the grid, the block, `bounded`, the
 *       count of outputs and each array's dtype and rank, and the include path */
#include "gradient/user_notes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "format.h"

static void put(FILE *out, const char *text) {
    fputs(text ? text : "", out);
    fputc('\0', out);
}

static void put_pair(FILE *out, int first, int second) {
    fputc(first, out);
    fputc(second, out);
}

static FILE *start(node_notes *notes, const char *text, const char *name) {
    *notes = (node_notes){0};
    FILE *out = open_text((char **)&notes->text, &notes->size);
    if (out) {
        put(out, text);
        put(out, name);
    }
    return out;
}

static jf_status finish(FILE *out, node_notes *notes) {
    return out && close_text(out, (char **)&notes->text) ? JF_OK : fail_memory();
}

jf_status write_elementwise_notes(const char *expression, const jf_elementwise_op *op,
                                  node_notes *notes) {
    FILE *out = start(notes, expression, op->name);
    for (int k = 0; out && op->grads && k < op->input_count; k++) {
        put(out, op->input_names[k]);
        put(out, op->grads[k]);
    }
    return finish(out, notes);
}

jf_status write_code_notes(const char *key, const char *name, const jf_code_op *op,
                           const array_type *inputs, const weak_scalar *data, node_notes *notes) {
    FILE *out = start(notes, key, name);
    if (!out || !op->cpu_grad_src)
        return finish(out, notes);
    put(out, op->cpu_header);
    for (int k = 0; k < op->input_count; k++)
        put(out, op->cpu_grad_src[k]);
    for (int k = 0; k < op->data_count; k++) {
        put(out, op->data[k].name);
        fputc(data[k].dtype, out);
        fwrite(&data[k].natural, sizeof data[k].natural, 1, out);
    }
    put(out, NULL);
    fwrite(&op->grid, sizeof op->grid, 1, out);
    fwrite(&op->block, sizeof op->block, 1, out);
    put_pair(out, op->bounded, op->output_count);
    for (int k = 0; k < op->input_count; k++)
        put_pair(out, inputs[k].dtype, inputs[k].rank);
    for (int k = 0; k < op->output_count; k++)
        put_pair(out, op->outputs[k].dtype, op->outputs[k].ndim);
    for (const char *const *directory = op->include_path; directory && *directory; directory++)
        put(out, *directory);
    return finish(out, notes);
}

static void skip(node_notes *rest, size_t size) {
    rest->text += size;
    rest->size -= size;
}

/* Zeros at the end. */
static void take_bytes(node_notes *rest, void *to, size_t size) {
    memset(to, 0, size);
    if (rest->size) {
        memcpy(to, rest->text, size);
        skip(rest, size);
    }
}

static int take_byte(node_notes *rest) {
    unsigned char byte;
    take_bytes(rest, &byte, 1);
    return byte;
}

/* NULL for an empty string, and at the end. */
static const char *take(node_notes *rest) {
    if (!rest->size)
        return NULL;
    const char *text = rest->text;
    skip(rest, strlen(text) + 1);
    return *text ? text : NULL;
}

void read_elementwise_notes(node_notes notes, int input_count, elementwise_notes *found) {
    take(&notes);
    found->name = take(&notes);
    for (int k = 0; k < input_count; k++) {
        found->input_names[k] = take(&notes);
        found->grads[k] = take(&notes);
    }
}

jf_status read_code_notes(node_notes notes, int input_count, code_notes *found) {
    take(&notes);
    found->name = take(&notes);
    found->header = take(&notes);
    for (int k = 0; k < input_count; k++)
        found->grads[k] = take(&notes);
    found->data_count = 0;
    for (const char *name; (name = take(&notes)); found->data_count++) {
        weak_scalar *datum = &found->data[found->data_count];
        found->data_names[found->data_count] = name;
        *datum = (weak_scalar){.dtype = take_byte(&notes)};
        take_bytes(&notes, &datum->natural, sizeof datum->natural);
    }
    take_bytes(&notes, &found->grid, sizeof found->grid);
    take_bytes(&notes, &found->block, sizeof found->block);
    found->bounded = take_byte(&notes);
    found->output_count = take_byte(&notes);
    for (int k = 0; k < input_count + found->output_count; k++) {
        found->types[k].dtype = take_byte(&notes);
        found->types[k].rank = take_byte(&notes);
    }
    if (!(found->include_path = calloc(notes.size + 1, sizeof *found->include_path)))
        return fail_memory();
    for (const char **directory = found->include_path; notes.size; directory++) {
        *directory = notes.text;
        take(&notes);
    }
    return JF_OK;
}
