/* The table of directives, and those that steer the expansion: loops, branches and tests. */
#include "jfpp_internal.h"

#include <inttypes.h>

bool jfpp_run_name(expander *state, const piece *call) {
    return jfpp_emit_definition(state, call->text);
}

bool jfpp_run_value(expander *state, const piece *call) {
    int64_t value;
    return jfpp_evaluate(state, call->arguments, &value) && jfpp_emit_number(state, value);
}

bool jfpp_run_group(expander *state, const piece *call) {
    return jfpp_run(state, call->arguments);
}

static passage *rest_of(const piece *call) {
    return &call->arguments[call->argument_count];
}

/* In unsigned arithmetic, since the distance between two int64_t need not fit in one. */
static bool count_rounds(expander *state, int64_t from, int64_t to, int64_t step,
                         uint64_t *rounds) {
    if (step == 0)
        return FAIL(state, "the step of @for is zero");
    if (step > 0 ? to < from : to > from)
        return FAIL(state, "@for cannot get from %" PRId64 " to %" PRId64 " by steps of %" PRId64,
                    from, to, step);
    uint64_t distance = step > 0 ? (uint64_t)to - (uint64_t)from : (uint64_t)from - (uint64_t)to;
    uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    *rounds = distance / stride + (distance % stride != 0);
    return *rounds <= JFPP_MAX_ROUNDS ||
           FAIL(state, "@for has %" PRIu64 " rounds, and the limit is %d", *rounds,
                JFPP_MAX_ROUNDS);
}

static bool run_for(expander *state, const piece *call) {
    passage *arguments = call->arguments;
    bool has_step = call->argument_count > 4;
    slice name;
    int64_t from, to, step = 1;
    uint64_t rounds;
    if (!jfpp_capture_name(state, &arguments[0], &name) ||
        !jfpp_evaluate(state, &arguments[1], &from) || !jfpp_evaluate(state, &arguments[2], &to) ||
        (has_step && !jfpp_evaluate(state, &arguments[3], &step)) ||
        !count_rounds(state, from, to, step, &rounds))
        return false;
    decimal *room = jfpp_take(state, &state->scratch, sizeof *room);
    definition *variable = room ? jfpp_bind(state, name, LITERAL("")) : NULL;
    if (!variable)
        return false;
    for (uint64_t round = 0; round < rounds; round++) {
        variable->text = jfpp_decimal(room, (int64_t)((uint64_t)from + round * (uint64_t)step));
        if (!jfpp_spend(state, 1) || !jfpp_run(state, has_step ? rest_of(call) : &arguments[3]))
            return false;
    }
    return true;
}

static bool run_records(expander *state, slice list, int64_t count, passage *body) {
    slice index_name;
    decimal *room = jfpp_take(state, &state->scratch, sizeof *room);
    char *prefix = room ? jfpp_take(state, &state->scratch, list.length + sizeof *room + 1) : NULL;
    if (!prefix || !jfpp_join(state, &state->scratch, list, LITERAL("_index"), &index_name))
        return false;
    definition *index = jfpp_bind(state, index_name, LITERAL(""));
    if (!index)
        return false;
    memcpy(prefix, list.start, list.length);
    for (int64_t i = 0; i < count; i++) {
        index->text = jfpp_decimal(room, i);
        memcpy(prefix + list.length, index->text.start, index->text.length);
        prefix[list.length + index->text.length] = '_';
        state->records[state->level - 1] = (slice){prefix, list.length + index->text.length + 1};
        if (!jfpp_spend(state, 1) || !jfpp_run(state, body))
            return false;
    }
    return true;
}

static bool run_each(expander *state, const piece *call) {
    slice list, count_name;
    int64_t count;
    if (!jfpp_capture_name(state, &call->arguments[0], &list) ||
        !jfpp_join(state, &state->scratch, list, LITERAL("_count"), &count_name) ||
        !jfpp_evaluate_name(state, count_name, &count))
        return false;
    if (count < 0)
        return FAIL(state, "%.*s is negative", QUOTE(count_name));
    if (state->level == JFPP_MAX_EACH)
        return FAIL(state, "@each nests more than %d deep", JFPP_MAX_EACH);
    state->level++;
    bool ok = run_records(state, list, count, rest_of(call));
    state->level--;
    return ok;
}

static bool run_if(expander *state, const piece *call) {
    int64_t condition;
    if (!jfpp_evaluate(state, &call->arguments[0], &condition))
        return false;
    size_t branch = condition ? 1 : 2;
    return branch == call->argument_count || jfpp_run(state, &call->arguments[branch]);
}

static bool run_is_def(expander *state, const piece *call) {
    slice name;
    const definition *found;
    return jfpp_capture_trimmed(state, &call->arguments[0], &name) &&
           jfpp_look_up_any(state, name, &found) && jfpp_emit_number(state, found != NULL);
}

static bool run_strcmp(expander *state, const piece *call) {
    slice first, second;
    return jfpp_capture_trimmed(state, &call->arguments[0], &first) &&
           jfpp_capture_trimmed(state, &call->arguments[1], &second) &&
           jfpp_emit_number(state, compare_slices(first, second));
}

static bool run_assert(expander *state, const piece *call) {
    int64_t condition;
    slice message;
    if (!jfpp_evaluate(state, &call->arguments[0], &condition))
        return false;
    if (condition)
        return true;
    return jfpp_capture_trimmed(state, rest_of(call), &message) &&
           FAIL(state, "assertion failed: %.*s", (int)message.length, message.start);
}

#define ANY SIZE_MAX

static const directive directives[] = {
    {"if", run_if, 2, 3, 0, false},
    {"for", run_for, 4, ANY, 4, false},
    {"each", run_each, 2, ANY, 1, true},
    {"is_def", run_is_def, 1, 1, 0, false},
    {"strcmp", run_strcmp, 2, 2, 0, false},
    {"assert", run_assert, 2, ANY, 1, true},
    {"include", jfpp_run_include, 1, ANY, 0, true},
    {"require", jfpp_run_require, 1, ANY, 0, true},
    {"define", jfpp_run_define, 1, ANY, 1, false},
    {"alias", jfpp_run_alias, 2, 2, 0, false},
    {"expand_macro", jfpp_run_expand_macro, 1, ANY, 0, false},
    {"expand_op", jfpp_run_expand_op, 4, ANY, 0, false},
};

const directive *jfpp_find_directive(slice name) {
    for (size_t i = 0; i < sizeof directives / sizeof *directives; i++)
        if (*name.start == *directives[i].name && same(name, from_string(directives[i].name)))
            return &directives[i];
    return NULL;
}

bool jfpp_run_directive(expander *state, const piece *call) {
    const directive *kind = call->directive;
    bool is_tensor = false;
    if (kind->yields && !jfpp_is_tensor(state, call->text, &is_tensor))
        return false;
    if (is_tensor)
        return jfpp_run_index(state, call);
    size_t count = call->argument_count;
    if (count >= kind->least && count <= kind->most)
        return kind->run(state, call);
    size_t bound = count < kind->least ? kind->least : kind->most;
    const char *limit = count < kind->least ? "at least " : "at most ";
    return FAIL(state, "@%s takes %s%zu argument%s, not %zu", kind->name,
                kind->least == kind->most ? "" : limit, bound, bound == 1 ? "" : "s", count);
}
