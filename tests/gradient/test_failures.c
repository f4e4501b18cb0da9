/* Whichever allocation fails, a backward pass gives JF_ERROR_MEMORY or its usual result. */
#include "check.h"
#include "jitfuse.h"

static _Thread_local long allocations_until_failure = -1;

static bool may_allocate(void) {
    return allocations_until_failure < 0 || allocations_until_failure-- > 0;
}

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);

void *__wrap_malloc(size_t size) {
    return may_allocate() ? __real_malloc(size) : NULL;
}

void *__wrap_calloc(size_t count, size_t size) {
    return may_allocate() ? __real_calloc(count, size) : NULL;
}

static void any_allocation_may_fail(void) {
    long failures = 0;
    for (bool reached = true; reached; failures++) {
        jf_scope scope = jf_scope_begin();
        jf_var x = jf_watch(jf_ones(JF_FLOAT64, JF_LIST(3))), gradient;
        jf_var y = jf_sum(jf_square(jf_cumulative_sum(x, 0, false)), JF_ALL_AXES, false);
        allocations_until_failure = failures;
        jf_status status = jf_grad(y, 1, &x, &gradient);
        reached = allocations_until_failure < 0;
        allocations_until_failure = -1;
        CHECK(status == JF_OK || (reached && status == JF_ERROR_MEMORY));
        if (status == JF_OK) {
            double found[3] = {0};
            CHECK(jf_read(gradient, found, sizeof found) == JF_OK);
            CHECK(found[0] == 12 && found[1] == 10 && found[2] == 6);
        }
        jf_scope_end(scope);
    }
    CHECK(failures > 5);
}

int main(void) {
    RUN(any_allocation_may_fail);
    return finish();
}
