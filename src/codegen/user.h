/* Users' templates, to the text that goes into a key. These may run hooks and libtcc, so they are
 * never called with the graph's lock. They check all that they read of the public structs, and
 * every text that they give is the caller's to free. */
#ifndef JF_CODEGEN_USER_H
#define JF_CODEGEN_USER_H

#include "jitfuse.h"

jf_status user_preprocess(const jf_template *source, char **text);
jf_status user_set_hook(const char *word, jf_hook *hook, void *context);

/* For a shutdown: no expansion may be under way. */
void user_forget_hooks(void);

/* The op's expression for operands of `dtype`, as C that is known to compile after
 * scalar/prelude.jf and scalar/generic.jf. It names its operands in0, in1 and so on. It is whole
 * lines, #line among them, to be put between parentheses. */
jf_status user_expression(const jf_elementwise_op *op, jf_dtype dtype, char **text);

/* The same for a partial derivative, where @out is one more operand if there is room for it. */
jf_status user_partial_expression(const jf_elementwise_op *op, jf_dtype dtype, char **text);

/* A user's C for the dialects of ops/plain/. `needs` is a template that defines its new words. */
jf_status user_reword(const char *text, char **portable, char **needs);

/* False only if such an expression does not read that operand. */
bool user_may_read(const char *text, int operand);

typedef struct array_type {
    jf_dtype dtype;
    int rank;
} array_type;

/* For a kernel that is another's gradient; NULL otherwise. Its inputs end with a cotangent for each
 * of that kernel's outputs, and then the outputs themselves. */
typedef struct code_role {
    int input; /* whose gradient it is */
    int forward_outputs;
} code_role;

enum {
    CODE_GEOMETRY_SCALARS = 2
};

/* The key of a `code` kernel, which starts with the line "code". The caller has checked the counts
 * and the outputs. `data` has JF_FLOAT64 or JF_INT64 for each datum.
 *
 * The kernel is one stage, called once. Its tile's operands are the inputs, the outputs and, if it
 * is bounded, an int64 for each output's rows, which the kernel starts at the bound. Its scalars
 * are the extents of each input and then of each output, and then the data.
 *
 * The source is known to compile with libtcc, so that both tiers refuse the same mistakes.
 *
 * If `op->block` is not 0 the cpu_ fields hold texts for a GPU. The key then starts with "gpu
 * code", and is not compiled. The kernel's pointers and words are those operands and scalars, and
 * its rows start at 0. The call's scalars end with two more: its grid and its block. */
jf_status user_code_key(const jf_code_op *op, const code_role *role, const array_type *inputs,
                        const jf_dtype *data, char **key);

/* After a compile of the op's kernel failed: adds the line that the thread's message blames to it.
 */
void user_quote_error(const jf_code_op *op, const code_role *role);

/* For source_from_key: the source of such a key, which is the same for both tiers. */
jf_status user_code_source(const char *key, char **source);

/* For a GPU, as user_reword gives it. It goes after plain/code_words.jf. */
jf_status user_device_code_source(const char *key, const char *dialect, char **source,
                                  char **needs);

/* False if such an expression has no words but its operands and the functions that it calls. */
bool user_may_name_a_type(const char *text);

#endif
