/* What a name means, as text and as a number. Scope is dynamic: bindings shadow the request's
 * definitions, and an open @each makes `field` stand for `prefix_field`. No record is copied or
 * indexed for that; a look-up tries the longer spelling first. */
#include "jfpp_internal.h"

bool jfpp_load_definitions(expander *state) {
    const jfpp_request *request = state->request;
    if (!jfpp_table_reserve(&state->globals, request->definition_count))
        return false;
    for (size_t i = 0; i < request->definition_count; i++) {
        const jfpp_definition *given = &request->definitions[i];
        if (!given->name || !given->text)
            return FAIL(state, "definition %zu has no name or no text", i);
        slice name = from_string(given->name);
        entry *added = jfpp_table_add(&state->globals, name, jfpp_hash(name));
        if (!added)
            return false;
        added->given = given->text;
    }
    return true;
}

/* Finds the entry for a name, or adds one with a NUL-terminated copy of it. */
entry *jfpp_intern(expander *state, table *names, slice name) {
    uint32_t hash = jfpp_hash(name);
    entry *found = jfpp_table_find(names, name, hash);
    if (found)
        return found;
    if (!jfpp_spend_bytes(state, sizeof(entry)) ||
        !jfpp_join(state, &state->lasting, name, LITERAL(""), &name))
        return NULL;
    return jfpp_table_add(names, name, hash);
}

static bool prepare_global(expander *state, entry *global) {
    definition *value = jfpp_take(state, &state->lasting, sizeof *value);
    if (!value)
        return false;
    *value = (definition){from_string(global->given), NULL};
    if (strpbrk(global->given, "@#/\r\xef")) {
        value->body = jfpp_open(state, (slice){global->name, global->length}, value->text, false);
        if (!value->body)
            return false;
    }
    global->value = value;
    return true;
}

static uint64_t length_bit(slice name) {
    return (uint64_t)1 << name.length % 64;
}

/* Looks as from inside the outermost `level` records. If there are any, `name` ends state->key,
 * with room before it for their prefixes. */
static bool search(expander *state, slice name, int level, const definition **found) {
    if (!jfpp_spend(state, 1 + name.length / 32))
        return false;
    bool may_be_local = state->local_lengths & length_bit(name);
    const entry *locals =
        may_be_local ? jfpp_table_find(&state->locals, name, jfpp_hash(name)) : NULL;
    const binding *local = locals ? locals->value : NULL;
    while (local && local->level > level)
        local = local->shadowed;

    for (; level > (local ? local->level : 0); level--) {
        slice prefix = state->records[level - 1];
        char *longer = state->key.data + (name.start - state->key.data) - prefix.length;
        memcpy(longer, prefix.start, prefix.length);
        if (!search(state, between(longer, end_of(name)), level - 1, found))
            return false;
        if (*found)
            return true;
    }
    if (local) {
        *found = &local->value;
        return true;
    }
    entry *global = jfpp_table_find(&state->globals, name, jfpp_hash(name));
    if (global && !global->value && !prepare_global(state, global))
        return false;
    *found = global ? global->value : NULL;
    return true;
}

/* Succeeds with NULL if there is no such definition. */
bool jfpp_look_up(expander *state, slice name, const definition **found) {
    if (state->level) {
        size_t room = 0;
        for (int i = 0; i < state->level; i++)
            room += state->records[i].length;
        if (!jfpp_reserve(&state->key, room + name.length))
            return false;
        name.start = memcpy(state->key.data + room, name.start, name.length);
    }
    return search(state, name, state->level, found);
}

/* A definition, or else a macro. */
bool jfpp_look_up_any(expander *state, slice name, const definition **found) {
    if (!jfpp_look_up(state, name, found))
        return false;
    const entry *recorded = *found ? NULL : jfpp_table_find(&state->macros, name, jfpp_hash(name));
    if (recorded && recorded->value)
        *found = &((const macro *)recorded->value)->value;
    return true;
}

/* For the rest of the expansion. `text` is already expanded, and is copied. */
bool jfpp_define(expander *state, slice name, slice text) {
    definition *value = jfpp_take(state, &state->lasting, sizeof *value);
    if (!value || !jfpp_join(state, &state->lasting, text, LITERAL(""), &value->text))
        return false;
    value->body = NULL;
    entry *global = jfpp_intern(state, &state->globals, name);
    if (!global)
        return false;
    global->value = value;
    state->epoch++;
    return true;
}

/* Until the running piece ends. `text` is already expanded, and is borrowed. */
definition *jfpp_bind(expander *state, slice name, slice text) {
    binding *made = jfpp_take(state, &state->scratch, sizeof *made);
    entry *local = made ? jfpp_intern(state, &state->locals, name) : NULL;
    if (!local)
        return NULL;
    *made = (binding){.value = {text, NULL},
                      .entry = (size_t)(local - state->locals.entries),
                      .level = state->level,
                      .shadowed = local->value,
                      .older = state->bindings};
    local->value = state->bindings = made;
    state->local_lengths |= length_bit(name);
    state->epoch++;
    return &made->value;
}

void jfpp_unbind(expander *state, binding *kept) {
    for (; state->bindings != kept; state->bindings = state->bindings->older)
        state->locals.entries[state->bindings->entry].value = state->bindings->shadowed;
}

static bool look_up_known(expander *state, slice name, const definition **found) {
    if (!jfpp_look_up_any(state, name, found))
        return false;
    if (*found)
        return true;
    if (!append(&state->unknown_name, name.start, name.length))
        return false;
    if (jfpp_find_directive(name))
        return FAIL(state, "expected '(' after @%.*s", QUOTE(name));
    return FAIL(state, "unknown name '%.*s'", QUOTE(name));
}

static void name_cycle(expander *state, const visit *from, const visit *to) {
    if (to != from)
        name_cycle(state, from, to->outer);
    jfpp_complain(state, "%.*s -> ", QUOTE(to->name));
}

/* Meeting a definition again is a cycle only if nothing was bound or recorded in between. If
 * something was, the recursion may well end, and the depth limit stops it if it does not. */
static bool begin_visit(expander *state, slice name, const definition *value) {
    for (const visit *open = state->visits; open && open->epoch == state->epoch;
         open = open->outer) {
        if (open->value == value) {
            jfpp_complain(state, "'%.*s' is defined by itself: ", QUOTE(name));
            name_cycle(state, open, state->visits);
            return FAIL(state, "%.*s", QUOTE(name));
        }
    }
    visit *current = jfpp_take(state, &state->scratch, sizeof *current);
    if (!current)
        return false;
    *current = (visit){name, value, state->epoch, state->visits};
    state->visits = current;
    return true;
}

bool jfpp_emit_definition(expander *state, slice name) {
    const definition *value;
    if (!look_up_known(state, name, &value))
        return false;
    if (!value->body)
        return jfpp_emit(state, value->text);
    if (!begin_visit(state, name, value))
        return false;
    bool ok = jfpp_run(state, value->body);
    state->visits = state->visits->outer;
    return ok;
}

/* Most values are a few decimal digits, which need no tree. */
static bool read_small_number(slice text, int64_t *value) {
    if (!text.length || text.length > 18 || (text.length > 1 && *text.start == '0'))
        return false;
    *value = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (!is_digit(text.start[i]))
            return false;
        *value = *value * 10 + (text.start[i] - '0');
    }
    return true;
}

static bool fail_expression(expander *state, slice text, const jfpp_fault *fault) {
    return fault->message && FAIL(state, "%s in '%.*s'", fault->message, QUOTE(trim(text)));
}

/* The tree is copied out of the parser's, which the names in it may need in their turn. */
static const jfpp_expression *parse_expression(expander *state, slice text, arena *memory) {
    jfpp_fault fault;
    if (!jfpp_spend(state, text.length))
        return NULL;
    if (!jfpp_expression_parse(&state->parsed, text.start, text.length, &fault)) {
        fail_expression(state, text, &fault);
        return NULL;
    }
    size_t count = state->parsed.count;
    struct {
        jfpp_expression tree;
        jfpp_node nodes[];
    } *copy = jfpp_take(state, memory, sizeof *copy + count * sizeof(jfpp_node));
    if (!copy)
        return NULL;
    memcpy(copy->nodes, state->parsed.nodes, count * sizeof(jfpp_node));
    copy->tree = (jfpp_expression){copy->nodes, count, count};
    return &copy->tree;
}

typedef struct evaluation {
    expander *state;
    slice text;
} evaluation;

static bool resolve(void *context, const jfpp_node *node, int64_t *value) {
    const evaluation *of = context;
    slice name = {of->text.start + node->offset, node->length};
    if (node->kind == JFPP_READ)
        return FAIL(of->state, "@%.*s(...) has no value while expanding", QUOTE(name));
    return jfpp_evaluate_name(of->state, name, value);
}

/* `cache` is NULL unless `text` will be the same next time. */
static bool evaluate_text(expander *state, slice text, const jfpp_expression **cache,
                          int64_t *value) {
    if (read_small_number(text, value))
        return true;
    const jfpp_expression *tree = cache ? *cache : NULL;
    if (!tree && !(tree = parse_expression(state, text, cache ? &state->lasting : &state->scratch)))
        return false;
    if (cache)
        *cache = tree;
    int64_t *values = jfpp_take(state, &state->scratch, tree->count * sizeof *values);
    if (!values)
        return false;
    jfpp_fault fault;
    if (!jfpp_expression_evaluate(tree, resolve, &(evaluation){state, text}, values, &fault))
        return fail_expression(state, text, &fault);
    *value = values[tree->count - 1];
    return true;
}

bool jfpp_evaluate(expander *state, passage *text, int64_t *value) {
    arena scratch = state->scratch;
    slice expanded;
    if (!jfpp_capture_expression(state, text, &expanded))
        return false;
    bool is_fixed = text->piece_count == 1 && !text->pieces->run;
    bool ok = evaluate_text(state, expanded, is_fixed ? &text->expression : NULL, value);
    jfpp_arena_rewind(&state->scratch, scratch);
    return ok;
}

bool jfpp_evaluate_name(expander *state, slice name, int64_t *value) {
    const definition *found;
    if (!look_up_known(state, name, &found))
        return false;
    if (read_small_number(found->text, value))
        return true;
    if (!begin_visit(state, name, found))
        return false;
    bool ok = jfpp_descend(state);
    if (ok) {
        ok = found->body ? jfpp_evaluate(state, found->body, value)
                         : evaluate_text(state, found->text, NULL, value);
        state->depth--;
    }
    state->visits = state->visits->outer;
    return ok;
}
