/* Every choice that the tuner may make gives the same bits, and each does change some launch. */
#include "api/boundary.h"
#include "core/support.h"
#include "runtime/launch.h"
#include "runtime/memory.h"

static int launches_changed[CHOICE_COUNT];

static bool cuts_differ(const arrangement *a, const arrangement *b) {
    bool differ = a->streams != b->streams || a->batch != b->batch;
    for (int s = 0; s < a->g->stage_count; s++)
        differ |= a->cuts[s].tile_lanes != b->cuts[s].tile_lanes ||
                  a->cuts[s].tile_rows != b->cuts[s].tile_rows;
    return differ;
}

static void run_with(launch_choice choice, const group *g, char *const *data) {
    kernel_lease lease;
    arrangement usual, how;
    CHECK(launch_acquire(g, &lease) == JF_OK);
    arrange(&usual, g, &lease, data);
    lease.choice = choice;
    arrange(&how, g, &lease, data);
    launches_changed[choice] += cuts_differ(&how, &usual);
    char *scratch = memory_take(how.scratch_bytes + 1);
    CHECK(launch_arranged(&how, data, scratch) == JF_OK);
    memory_give(scratch);
    kernel_release(&lease, 0, 0);
}

/* `x` must be one kernel over evaluated arrays. */
static void check_every_choice(jf_var x) {
    plan made = {0};
    enter();
    node *root = var_elements(resolve(x));
    CHECK(plan_make(&made, &root, 1, false) == JF_OK);
    leave(JF_OK);
    const group *g = made.groups;
    CHECK(!g->next);
    char **data = allocate(g->array_count * sizeof *data),
         **want = allocate(g->array_count * sizeof *want);
    for (int choice = 0; choice < CHOICE_COUNT; choice++) {
        for (int k = 0; k < g->array_count; k++) {
            const group_array *array = &g->arrays[k];
            data[k] = array->role == ROLE_INPUT
                          ? array->node->buffer->data
                          : memset(memory_take(array->bytes), choice, array->bytes);
        }
        run_with(choice, g, data);
        for (int k = 0; k < g->array_count; k++) {
            int64_t bytes = g->arrays[k].role == ROLE_OUTPUT ? g->arrays[k].bytes : 0;
            want[k] = want[k] ? want[k] : memcpy(allocate(bytes), data[k], bytes);
            CHECK(memcmp(data[k], want[k], bytes) == 0);
            if (g->arrays[k].role != ROLE_INPUT)
                memory_give(data[k]);
        }
    }
    for (int k = 0; k < g->array_count; k++) {
        CHECK(g->arrays[k].node != root || has_bytes(x, want[k], g->arrays[k].bytes));
        free(want[k]);
    }
    enter();
    plan_free(&made);
    leave(JF_OK);
    free(want);
    free(data);
}

static void check_shape_of(int64_t rows, int64_t columns) {
    jf_scope scope = jf_scope_begin();
    jf_var flat = evaluated(jf_sin(count_up(rows * columns, JF_FLOAT32)));
    jf_var x = jf_reshape(flat, JF_LIST(rows, columns));
    jf_var turned = jf_permute_dims(jf_reshape(flat, JF_LIST(columns, rows)), JF_LIST(1, 0));
    check_every_choice(jf_multiply(x, x));
    check_every_choice(jf_add(x, turned));
    check_every_choice(jf_sum(x, JF_ALL_AXES, false));
    check_every_choice(jf_sum(x, JF_LIST(0), false));
    check_every_choice(jf_sum(x, JF_LIST(1), false));
    check_every_choice(jf_sum(turned, JF_ALL_AXES, false));
    check_every_choice(jf_subtract(x, jf_sum(x, JF_LIST(1), true)));
    jf_scope_end(scope);
}

static void no_choice_changes_the_bits(void) {
    set_option("tuning", "off");
    for (int native = 0; native < 2; native++) {
        set_option("tier", native ? "native" : "tcc");
        for (int several = 0; several < 2; several++) {
            set_option("threads", several ? "3" : "1");
            check_shape_of(1500, 1531);
            check_shape_of(33, 20011);
            check_shape_of(30011, 19);
        }
    }
    for (int choice = CHOICE_DEFAULT + 1; choice < CHOICE_COUNT; choice++)
        CHECK(launches_changed[choice] > 0);
}

int main(void) {
    RUN_SCOPED(no_choice_changes_the_bits);
    return finish();
}
