/* Indexing and @alias. A tensor is a family of C names that the host declares; all that is known
 * of it here is its number of axes. */
#include "jfpp_internal.h"

#include <inttypes.h>

typedef struct tensor {
    slice stem; /* "in0_", "x" or "extras0": what comes before "p" and "stride0" */
    int64_t axes;
} tensor;

static bool find_joined(expander *state, slice first, slice second, slice *name, bool *exists) {
    const definition *found;
    if (!jfpp_join(state, &state->scratch, first, second, name) ||
        !jfpp_look_up(state, *name, &found))
        return false;
    *exists = found != NULL;
    return true;
}

bool jfpp_is_tensor(expander *state, slice name, bool *answer) {
    return find_joined(state, name, LITERAL("_dim"), &name, answer);
}

static bool count_axes(expander *state, slice name, int64_t *axes) {
    return jfpp_evaluate_name(state, name, axes) &&
           ((*axes >= 0 && *axes <= JFPP_MAX_AXES) ||
            FAIL(state, "%.*s is %" PRId64 ", and must be between 0 and %d", QUOTE(name), *axes,
                 JFPP_MAX_AXES));
}

/* The spelling without underscores: x has XDIM and xp, and e0 has EDIM0 and extras0p. */
static bool find_short_form(expander *state, slice name, slice *axes_name, slice *stem,
                            bool *exists) {
    if (name.length > 1 && name.start[0] == 'e' && is_digit(name.start[1])) {
        slice number = between(name.start + 1, end_of(name));
        return find_joined(state, LITERAL("EDIM"), number, axes_name, exists) &&
               jfpp_join(state, &state->scratch, LITERAL("extras"), number, stem);
    }
    *stem = name;
    *exists = false;
    return !same(name, LITERAL("x")) ||
           find_joined(state, LITERAL("XDIM"), LITERAL(""), axes_name, exists);
}

static bool find_tensor(expander *state, slice name, tensor *found) {
    slice axes_name;
    bool exists;
    if (!find_joined(state, name, LITERAL("_dim"), &axes_name, &exists))
        return false;
    found->stem = (slice){axes_name.start, name.length + 1};
    if (exists)
        return count_axes(state, axes_name, &found->axes);
    if (!find_short_form(state, name, &axes_name, &found->stem, &exists))
        return false;
    if (exists)
        return count_axes(state, axes_name, &found->axes);

    const definition *plain;
    if (!jfpp_look_up(state, name, &plain) ||
        !append(&state->unknown_name, name.start, name.length))
        return false;
    jfpp_complain(state, "'%.*s' is neither a directive nor a tensor: %.*s_dim is not defined",
                  QUOTE(name), QUOTE(name));
    return plain && FAIL(state, " (for the definition and then '(', write @%.*s@@)", QUOTE(name));
}

bool jfpp_run_index(expander *state, const piece *call) {
    tensor indexed;
    if (!find_tensor(state, call->text, &indexed))
        return false;
    size_t count = call->argument_count;
    if (count == 1 && !trim(call->arguments->text).length) {
        count = 0;
        if (!jfpp_spend_bytes(state, call->arguments->text.length))
            return false;
    }
    if (count != (size_t)indexed.axes)
        return FAIL(state, "@%.*s takes %" PRId64 " %s, not %zu", QUOTE(call->text), indexed.axes,
                    indexed.axes == 1 ? "index" : "indexes", count);
    if (!jfpp_emit(state, indexed.stem) || !jfpp_emit(state, LITERAL("p[")))
        return false;
    for (size_t axis = 0; axis < count; axis++)
        if (!jfpp_emit(state, from_string(axis ? "+(" : "(")) ||
            !jfpp_run(state, &call->arguments[axis]) || !jfpp_emit(state, LITERAL(")*")) ||
            !jfpp_emit(state, indexed.stem) || !jfpp_emit(state, LITERAL("stride")) ||
            !jfpp_emit_number(state, (int64_t)axis))
            return false;
    return jfpp_emit(state, from_string(count ? "]" : "0]"));
}

/* A member that is a definition, such as in0_dim, passes on its value, since the C compiler may
 * not know it. Any other passes on its name. */
static bool alias_member(expander *state, slice fresh, slice old, slice suffix) {
    bool is_definition;
    if (!jfpp_join(state, &state->scratch, fresh, suffix, &fresh) ||
        !find_joined(state, old, suffix, &old, &is_definition) ||
        !jfpp_emit(state, LITERAL("#define ")) || !jfpp_emit(state, fresh) ||
        !jfpp_emit(state, LITERAL(" ")))
        return false;
    size_t start = state->output.length;
    if (!(is_definition ? jfpp_emit_definition(state, old) : jfpp_emit(state, old)))
        return false;
    slice value = {state->output.data + start, state->output.length - start};
    return jfpp_define(state, fresh, value) && jfpp_emit(state, LITERAL("\n"));
}

bool jfpp_run_alias(expander *state, const piece *call) {
    static const char *const whole[] = {"", "_p", "_dim", "_type"};
    static const char *const per_axis[] = {"_stride", "_shape"};
    slice fresh, old, name;
    bool exists;
    int64_t axes;
    if (!jfpp_capture_name(state, &call->arguments[0], &fresh) ||
        !jfpp_capture_name(state, &call->arguments[1], &old) ||
        !find_joined(state, old, LITERAL("_dim"), &name, &exists))
        return false;
    if (!exists)
        return FAIL(state, "'%.*s' is not a tensor: %.*s is not defined", QUOTE(old), QUOTE(name));
    if (!count_axes(state, name, &axes) || !jfpp_emit(state, LITERAL("\n")))
        return false;
    for (size_t i = 0; i < sizeof whole / sizeof *whole; i++)
        if (!alias_member(state, fresh, old, from_string(whole[i])))
            return false;
    decimal room;
    for (int64_t axis = 0; axis < axes; axis++)
        for (size_t i = 0; i < sizeof per_axis / sizeof *per_axis; i++)
            if (!jfpp_join(state, &state->scratch, from_string(per_axis[i]),
                           jfpp_decimal(&room, axis), &name) ||
                !alias_member(state, fresh, old, name))
                return false;
    return true;
}
