/* Classifies Fashion-MNIST's test images by the nearest class mean, with plain broadcasting.
 *
 * The data set is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research:
 * https://github.com/zalandoresearch/fashion-mnist */
#include "idx.h"
#include "progress.h"

#include <jitfuse.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    CLASSES = 10
};

/* ---- The computation. Written out, the product in class_means would take 1.9 GB and the
 * difference in nearest_class 314 MB. Fused, neither is ever stored. ---- */

/* (class, pixel) */
static jf_var class_means(data_set train) {
    jf_var classes = jf_arange(jf_int(0), jf_int(CLASSES), jf_int(1), JF_UINT8);
    jf_var member = jf_astype(jf_equal(jf_expand_dims(classes, 1), train.labels), JF_FLOAT32);
    jf_var chosen = jf_multiply(jf_expand_dims(member, 2), jf_astype(train.images, JF_FLOAT32));
    return jf_divide(jf_sum(chosen, JF_LIST(1), false), jf_sum(member, JF_LIST(1), true));
}

/* (image) */
static jf_var nearest_class(jf_var images, jf_var means) {
    jf_var difference = jf_subtract(jf_expand_dims(jf_astype(images, JF_FLOAT32), 1), means);
    jf_var distances = jf_sum(jf_multiply(difference, difference), JF_LIST(2), false);
    return jf_argmin(distances, JF_LIST(1), false);
}

/* An error in any call reaches jf_read, so one check is enough. */
static bool count_correct(data_set train, data_set test, int64_t *correct) {
    jf_var guesses = nearest_class(test.images, class_means(train));
    jf_var count = jf_sum(jf_equal(guesses, test.labels), JF_ALL_AXES, false);
    if (jf_read(count, correct, sizeof *correct) == JF_OK)
        return true;
    fprintf(stderr, "%s\n", jf_last_error());
    return false;
}

/* ---- Loading and reporting ---- */

static bool load_rows(const char *folder, const char *name, data_set *set) {
    if (!idx_load_set(folder, name, set))
        return false;
    set->images = jf_reshape(set->images, JF_LIST(jf_size(set->labels), -1));
    return true;
}

static bool run(const char *folder) {
    data_set train, test;
    int64_t correct;
    double start = milliseconds();
    if (!load_rows(folder, "train", &train) || !load_rows(folder, "t10k", &test))
        return false;
    double loaded = milliseconds();
    if (!count_correct(train, test, &correct))
        return false;
    double finished = milliseconds();

    /* Lets the next run find, in the cache, the native kernels that this one has earned. */
    jf_wait_compiles();
    jf_statistics statistics = {.size = sizeof statistics};
    jf_stats(&statistics);

    puts("Fashion-MNIST (Zalando Research), by the nearest class mean");
    printf("correct:      %" PRId64 " of %" PRId64 "\n", correct, jf_size(test.labels));
    printf("kernels:      %" PRIu64 " launched, %" PRIu64 " compiled, %" PRIu64
           " found in the cache\n",
           statistics.launches, statistics.compiles, statistics.disk_hits);
    printf("time:         %.0f ms, after %.0f ms to read the files\n", finished - loaded,
           loaded - start);

    /* getrusage would also count the peak of whichever process started this one. */
    printf("peak memory:  %.0f MB resident\n", status_megabytes("VmHWM"));
    return true;
}

int main(int argc, char **argv) {
    if (argc != 2 || argv[1][0] == '-') {
        fprintf(stderr, "usage: %s FOLDER\nFOLDER holds Fashion-MNIST's four IDX files.\n",
                argv[0]);
        return 2;
    }
    jf_scope scope = jf_scope_begin();
    bool succeeded = run(argv[1]);
    jf_scope_end(scope);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
