/* Optimisers. A parameter's new value and new state are formulas over one shape, and so one kernel,
 * which also finishes its gradient. They are all evaluated before any is written: a bad class or
 * index in the batch shows only then, and must leave the model as it was. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "api/boundary.h"
#include "base/arena.h"
#include "gradient/backward.h"
#include "neural/neural.h"

enum {
    MOST_STATES = 2
};

/* One parameter, in the dtype that its update is computed in. */
typedef struct slot {
    jf_dtype dtype;
    jf_var value, gradient, states[MOST_STATES];
} slot;

typedef struct method method;

struct method {
    const char *name;
    jf_status (*prepare)(method *m); /* checks the settings, and derives what parameters share */
    void (*move)(const method *m, slot *s);
    int state_count;
    const jf_var *states[MOST_STATES];
    double momentum, square_momentum, epsilon;
    bool nesterov;
    jf_var steps; /* or JF_ABSENT */

    /* Set during the step. The arrays have no axes. */
    const jf_update *update;
    jf_var rate, correction, retention, next_steps;
};

/* ---- The formulas ---- */

static jf_var times(jf_var x, double factor) {
    return jf_multiply(x, jf_real(factor));
}

/* A state that decays with no gradient would settle on a subnormal number, which is slow. */
static jf_var flushed(jf_var x, jf_dtype dtype) {
    jf_var least = jf_real(dtype == JF_FLOAT64 ? DBL_MIN : FLT_MIN);
    return jf_where(jf_less(jf_abs(x), least), jf_real(0), x);
}

static jf_var with_penalty(const method *m, const slot *s) {
    double decay = m->update->weight_decay;
    return decay == 0 ? s->gradient : jf_add(s->gradient, times(s->value, decay));
}

static void descend(slot *s, jf_var rate, jf_var direction) {
    s->value = jf_subtract(s->value, jf_multiply(in_dtype(rate, s->dtype), direction));
}

static jf_status prepare_sgd(method *m) {
    if (m->nesterov && m->momentum == 0)
        return fail(JF_ERROR_VALUE, "sgd: Nesterov's method needs a momentum");
    return check_range("the momentum", m->momentum, 0, INFINITY);
}

static void move_sgd(const method *m, slot *s) {
    jf_var direction = with_penalty(m, s);
    if (m->state_count) {
        jf_var velocity = flushed(jf_add(times(s->states[0], m->momentum), direction), s->dtype);
        direction = m->nesterov ? jf_add(direction, times(velocity, m->momentum)) : velocity;
        s->states[0] = velocity;
    }
    descend(s, m->rate, direction);
}

static jf_status prepare_adagrad(method *m) {
    return check_range("epsilon", m->epsilon, 0, INFINITY);
}

static void move_adagrad(const method *m, slot *s) {
    jf_var gradient = with_penalty(m, s);
    s->states[0] = jf_add(s->states[0], jf_square(gradient));
    descend(s, m->rate, jf_divide(gradient, jf_add(jf_sqrt(s->states[0]), jf_real(m->epsilon))));
}

static jf_var averaged(jf_var average, jf_var latest, double momentum, jf_dtype dtype) {
    return flushed(jf_add(times(average, momentum), times(latest, 1 - momentum)), dtype);
}

/* The sum of the weights in an average that started at 0. */
static jf_var weight_so_far(const method *m, double momentum) {
    return jf_subtract(jf_real(1), jf_pow(jf_real(momentum), m->next_steps));
}

static jf_status prepare_adamw(method *m) {
    array_facts facts;
    TRY(check_range("epsilon", m->epsilon, 0, INFINITY));
    if (!(m->momentum >= 0 && m->momentum < 1 && m->square_momentum >= 0 && m->square_momentum < 1))
        return fail(JF_ERROR_VALUE, "adamw: the betas must be from 0 to below 1, but are %g and %g",
                    m->momentum, m->square_momentum);
    TRY(facts_of(m->steps, &facts));
    if (facts.dtype != JF_INT64 || facts.rank || facts.weak || facts.read_only)
        return fail(JF_ERROR_TYPE,
                    "adamw: the count of steps must be a writable int64 array with no axes");
    m->next_steps = jf_add(m->steps, jf_int(1));
    m->retention = jf_subtract(jf_real(1), times(m->rate, m->update->weight_decay));
    m->correction = jf_reciprocal(jf_sqrt(weight_so_far(m, m->square_momentum)));
    m->rate = jf_divide(m->rate, weight_so_far(m, m->momentum));
    return JF_OK;
}

static void move_adamw(const method *m, slot *s) {
    s->states[0] = averaged(s->states[0], s->gradient, m->momentum, s->dtype);
    s->states[1] = averaged(s->states[1], jf_square(s->gradient), m->square_momentum, s->dtype);
    jf_var deviation = jf_multiply(jf_sqrt(s->states[1]), in_dtype(m->correction, s->dtype));
    s->value = jf_multiply(s->value, in_dtype(m->retention, s->dtype));
    descend(s, m->rate, jf_divide(s->states[0], jf_add(deviation, jf_real(m->epsilon))));
}

/* ---- The step ---- */

/* The arrays to write, and their new values. The results to evaluate follow the values. */
typedef struct writes {
    int count;
    jf_var *targets, *values;
} writes;

/* Fails unless `x` holds floats in the shape of parameter `number`, and can be written if need be.
 */
static jf_status check_part(const char *role, int number, jf_var x, const array_facts *parameter,
                            bool written, jf_dtype *dtype) {
    array_facts facts;
    TRY(facts_of(x, &facts));
    *dtype = facts.dtype;
    if (!dtype_is_float(facts.dtype))
        return fail(JF_ERROR_TYPE, "step: %s %d must hold real floats, but is %s", role, number,
                    describe_facts(&facts).text);
    if (!shapes_equal(facts.rank, facts.shape, parameter->rank, parameter->shape))
        return fail(JF_ERROR_VALUE, "step: %s %d is %s, but the parameter is %s", role, number,
                    describe_facts(&facts).text, describe_facts(parameter).text);
    if (written && (facts.weak || facts.read_only))
        return fail(JF_ERROR_VALUE, "step: %s %d is read-only", role, number);
    return JF_OK;
}

static jf_status plan_parameter(const method *m, int number, writes *plan) {
    jf_var *targets = plan->targets + plan->count, *values = plan->values + plan->count;
    const jf_var gradient = m->update->gradients[number];
    jf_dtype types[1 + MOST_STATES], given;
    array_facts facts;
    TRY(facts_of(m->update->parameters[number], &facts));
    for (int k = 0; k <= m->state_count; k++) {
        targets[k] = k ? m->states[k - 1][number] : m->update->parameters[number];
        TRY(check_part(k ? "state" : "parameter", number, targets[k], &facts, true, &types[k]));
    }
    TRY(check_part("gradient", number, gradient, &facts, false, &given));
    slot s = {
        dtype_widened(facts.dtype), widened(targets[0], &facts), widened(gradient, &facts), {{0}}};
    for (int k = 0; k < m->state_count; k++)
        s.states[k] = widened(targets[1 + k], &facts);
    m->move(m, &s);
    for (int k = 0; k <= m->state_count; k++)
        values[k] = jf_stop_gradient(in_dtype(k ? s.states[k - 1] : s.value, types[k]));
    plan->count += 1 + m->state_count;
    return JF_OK;
}

static jf_status read_rate(method *m) {
    array_facts facts;
    TRY(facts_of(m->update->rate, &facts));
    if (facts.rank || !(dtype_is_float(facts.dtype) || dtype_is_integer(facts.dtype)))
        return fail(JF_ERROR_TYPE, "step: the rate must be a real scalar, but is %s",
                    describe_facts(&facts).text);
    m->rate = in_dtype(m->update->rate, JF_FLOAT64);
    return facts.weak ? check_range("the rate", weak_real(&facts.value), 0, INFINITY) : JF_OK;
}

static jf_status plan_step(method *m, writes *plan) {
    TRY(check_range("the weight decay", m->update->weight_decay, 0, INFINITY));
    TRY(read_rate(m));
    TRY(m->prepare(m));
    for (int k = 0; k < m->update->count; k++)
        if (m->update->gradients[k].id)
            TRY(plan_parameter(m, k, plan));
    if (m->steps.id) {
        plan->targets[plan->count] = m->steps;
        plan->values[plan->count++] = m->next_steps;
    }
    return JF_OK;
}

typedef struct place {
    const var *x;
    span reach;
} place;

static int compare_places(const void *a, const void *b) {
    const place *p = a, *q = b;
    const uintptr_t left = (uintptr_t)p->x->cell, right = (uintptr_t)q->x->cell;
    return left != right ? (left > right) - (left < right)
                         : (p->reach.low > q->reach.low) - (p->reach.low < q->reach.low);
}

/* Marks a view's elements, and says whether one was marked already. */
static bool marks_again(const layout *map, int axis, bool *mark) {
    if (axis == map->rank) {
        const bool marked = *mark;
        *mark = true;
        return marked;
    }
    for (int64_t k = 0; k < map->shape[axis]; k++)
        if (marks_again(map, axis + 1, mark + k * map->strides[axis]))
            return true;
    return false;
}

/* Views of one array, in order. Only those that interleave, as columns do, need a closer look. */
static jf_status check_apart(const place *views, int count, arena *memory) {
    bool interleave = false;
    for (int k = 1; k < count; k++)
        interleave |= views[k].reach.low <= views[k - 1].reach.high;
    if (!interleave)
        return JF_OK;
    bool *marks = arena_take(memory, views->x->cell->node->size, sizeof *marks);
    if (!marks)
        return error_status();
    for (const place *view = views; view < views + count; view++)
        if (marks_again(&view->x->map, 0, marks + view->x->map.offset))
            return fail(JF_ERROR_VALUE,
                        "step: an array is listed twice, in whole or in part, among the "
                        "parameters and their state");
    return JF_OK;
}

/* Of two writes to one element, as of tied weights that are listed twice, the first would be lost.
 */
static jf_status check_distinct(const writes *plan, arena *memory) {
    place *places = arena_take(memory, plan->count + (size_t)1, sizeof *places);
    if (!places)
        return error_status();
    int count = 0;
    enter();
    for (int k = 0; k < plan->count; k++) {
        const var *x = resolve(plan->targets[k]);
        if (x && var_bytes(x))
            places[count++] = (place){x, span_of(&x->map)};
    }
    qsort(places, count, sizeof *places, compare_places);
    jf_status status = JF_OK;
    for (int first = 0, end = 0; first < count && status == JF_OK; first = end) {
        while (end < count && places[end].x->cell == places[first].x->cell)
            end++;
        status = check_apart(places + first, end - first, memory);
    }
    return leave(status);
}

static jf_status check_lists(const method *m) {
    const jf_update *u = m->update;
    TRY(check_struct("step", u, sizeof *u));
    bool listed = u->count >= 0 && u->count <= INT32_MAX / 8 &&
                  (!u->count || (u->parameters && u->gradients)) && u->result_count >= 0 &&
                  u->result_count <= INT32_MAX / 8 && (!u->result_count || u->results);
    for (int k = 0; k < m->state_count; k++)
        listed &= !u->count || m->states[k];
    return listed ? JF_OK
                  : fail(JF_ERROR_VALUE,
                         "step: the parameters, gradients, state or results are not a list");
}

static jf_status run_step(method *m, arena *memory) {
    TRY(check_lists(m));
    const jf_update *u = m->update;
    const size_t room = (size_t)u->count * (1 + m->state_count) + 1 + u->result_count;
    writes plan = {0, arena_take(memory, room, sizeof(jf_var)),
                   arena_take(memory, room, sizeof(jf_var))};
    if (!plan.targets || !plan.values)
        return error_status();

    /* An inner scope, so that no handle keeps an intermediate in memory during the evaluation. Its
     * scalars go to the parameters' device. */
    const composition inner = compose_begin(m->name, u->count > 0, u->parameters);
    jf_status status = inner.open ? plan_step(m, &plan) : JF_ERROR_MEMORY;
    TRY(compose_end_all(&inner, status, plan.count, plan.values));
    TRY(check_distinct(&plan, memory));
    for (int k = 0; k < u->result_count; k++)
        TRY(jf_check(plan.values[plan.count + k] = u->results[k]));
    TRY(jf_eval(plan.count + u->result_count, plan.values));
    for (int k = 0; k < plan.count; k++)
        TRY(jf_assign(plan.targets[k], plan.values[k]));
    return JF_OK;
}

static jf_status step(const jf_update *update, method *m) {
    const composition c = compose_begin(m->name, 0, NULL);
    arena memory = {0};
    m->update = update;
    jf_status status = c.open ? run_step(m, &memory) : JF_ERROR_MEMORY;
    arena_free(&memory);
    return compose_end_all(&c, status, 0, NULL);
}

jf_status jf_sgd(const jf_update *update, const jf_var *velocities, double momentum,
                 bool nesterov) {
    return step(update, &(method){"sgd",
                                  prepare_sgd,
                                  move_sgd,
                                  momentum != 0,
                                  {velocities},
                                  .momentum = momentum,
                                  .nesterov = nesterov});
}

jf_status jf_adagrad(const jf_update *update, const jf_var *sums, double epsilon) {
    return step(update,
                &(method){"adagrad", prepare_adagrad, move_adagrad, 1, {sums}, .epsilon = epsilon});
}

jf_status jf_adamw(const jf_update *update, const jf_var *means, const jf_var *squares,
                   jf_var steps, double beta1, double beta2, double epsilon) {
    return step(update, &(method){"adamw",
                                  prepare_adamw,
                                  move_adamw,
                                  2,
                                  {means, squares},
                                  beta1,
                                  beta2,
                                  epsilon,
                                  .steps = steps});
}
