/* What a node of a user's op keeps after its expression or its key: its name and, if it has
 * gradients, all that they are made from. Their templates are expanded only if they are needed. */
#ifndef JF_GRADIENT_USER_NOTES_H
#define JF_GRADIENT_USER_NOTES_H

#include "array/var.h"
#include "codegen/user.h"

enum {
    MAX_CODE_DATA = 256
};

/* `notes->text` is the caller's to free, even after a failure. `data` are the op's, resolved. A
 * code op's texts are taken from its cpu_ fields, whatever device they are for. */
jf_status write_elementwise_notes(const char *expression, const jf_elementwise_op *op,
                                  node_notes *notes);
jf_status write_code_notes(const char *key, const char *name, const jf_code_op *op,
                           const array_type *inputs, const weak_scalar *data, node_notes *notes);

/* These point into the notes. A gradient that the user did not give is NULL. */

typedef struct elementwise_notes {
    const char *name;
    const char *input_names[JF_MAX_OP_INPUTS], *grads[JF_MAX_OP_INPUTS];
} elementwise_notes;

typedef struct code_notes {
    const char *name, *header;
    const char *grads[JF_MAX_CODE_ARRAYS];
    bool bounded;
    int64_t grid;
    int block;
    int output_count, data_count;
    array_type types[2 * JF_MAX_CODE_ARRAYS]; /* the inputs', and then the outputs' */
    const char *data_names[MAX_CODE_DATA];
    weak_scalar data[MAX_CODE_DATA];
    const char **include_path; /* the caller's to free */
} code_notes;

void read_elementwise_notes(node_notes notes, int input_count, elementwise_notes *found);
jf_status read_code_notes(node_notes notes, int input_count, code_notes *found);

#endif
