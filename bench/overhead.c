/* Times a prepared call on 100 elements beside the plain loop, and building and planning a graph
 * as it grows. It is built with -O3, and overhead.py runs it. */
#include <jitfuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    LENGTH = 100,
    CALLS = 100000,
    ROUNDS = 31,
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void require(bool holds) {
    if (!holds) {
        fprintf(stderr, "overhead: a wrong result, or: %s\n", jf_last_error());
        exit(1);
    }
}

static double least(double a, double b) {
    return a < b ? a : b;
}

static void plain_loop(const float *restrict a, const float *restrict b, const float *restrict c,
                       float *restrict out) {
    for (int k = 0; k < LENGTH; k++)
        out[k] = 2 * a[k] + 3 * b[k] - a[k] * b[k] * c[k];
}

static jf_plan *prepare_polynomial(void) {
    jf_plan *plan;
    require(jf_record(&plan) == JF_OK);
    jf_scope scope = jf_scope_begin();
    jf_var a = jf_input(plan, JF_FLOAT32, JF_LIST(LENGTH));
    jf_var b = jf_input(plan, JF_FLOAT32, JF_LIST(LENGTH));
    jf_var c = jf_input(plan, JF_FLOAT32, JF_LIST(LENGTH));
    jf_var out = jf_subtract(jf_add(jf_multiply(jf_int(2), a), jf_multiply(jf_int(3), b)),
                             jf_multiply(jf_multiply(a, b), c));
    require(jf_prepare(plan, 1, &out) == JF_OK);
    jf_scope_end(scope);
    return plan;
}

static void time_prepared_call(void) {
    static float in[3][LENGTH], ours[LENGTH], theirs[LENGTH];
    void (*volatile loop)(const float *, const float *, const float *, float *) = plain_loop;
    for (int k = 0; k < 3 * LENGTH; k++)
        in[k % 3][k / 3] = (float)(k % 17);
    jf_plan *plan = prepare_polynomial();
    double prepared = 1, plain = 1;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        for (int call = 0; call < CALLS; call++)
            jf_run(plan, (const void *[]){in[0], in[1], in[2]}, (void *[]){ours});
        double middle = now();
        for (int call = 0; call < CALLS; call++)
            loop(in[0], in[1], in[2], theirs);
        plain = least(plain, (now() - middle) / CALLS);
        prepared = least(prepared, (middle - start) / CALLS);
        jf_wait_compiles();
    }
    for (int k = 0; k < LENGTH; k++)
        require(ours[k] == theirs[k]);
    jf_free_plan(plan);
    printf("jf_run on %d elements: %.1f ns; the plain loop: %.1f ns; ratio %.1f\n", LENGTH,
           prepared * 1e9, plain * 1e9, prepared / plain);
}

/* A chain is evaluated in pieces as it grows. A tree stays shallow, and is planned whole. */
static jf_var grow(jf_var x, int64_t nodes, bool tree) {
    if (tree && nodes > 3)
        return jf_add(grow(x, nodes / 2, true), grow(x, (nodes - 1) / 2, true));
    for (; nodes > 0; nodes -= 2)
        x = jf_add(x, jf_real(1));
    return x;
}

static double time_graph(int64_t nodes, bool tree) {
    jf_scope scope = jf_scope_begin();
    jf_var x = jf_asarray((double[4]){0}, JF_FLOAT64, JF_LIST(4));
    double start = now();
    x = grow(x, nodes, tree);
    require(jf_eval(1, &x) == JF_OK);
    double seconds = now() - start;
    jf_scope_end(scope);
    return seconds;
}

static void time_growth(void) {
    require(jf_set_option("tier", "tcc") == JF_OK);
    printf("\n%-12s%20s%20s\n", "nodes", "chain, ns a node", "tree, ns a node");
    for (int64_t nodes = 1000; nodes <= 1000000; nodes *= 10) {
        printf("%-12ld", (long)nodes);
        for (int tree = 0; tree < 2; tree++) {
            double best = time_graph(nodes, tree);
            for (int round = 0; round < 3; round++)
                best = least(best, time_graph(nodes, tree));
            printf("%20.0f", best / (double)nodes * 1e9);
        }
        printf("\n");
    }
}

int main(void) {
    require(jf_set_option("cache", "off") == JF_OK);
    time_prepared_call();
    time_growth();
    return 0;
}
