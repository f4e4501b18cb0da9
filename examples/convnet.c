/* Trains a small convolutional network on Fashion-MNIST.
 *
 * Under mpirun it is data-parallel: every rank has the whole model and takes its part of each
 * batch, and the ranks average their gradients. Started in any other way it is one rank alone.
 *
 * The data set is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research:
 * https://github.com/zalandoresearch/fashion-mnist */
#include "idx.h"
#include "progress.h"

#include <jitfuse.h>

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    PARAMETERS = 8,
    TEST_BATCH = 250,
    FIRST_STEPS = 3,
};

static const double PEAK_RATE = 3e-3;

typedef struct options {
    int64_t steps, batch, seed;
    const char *folder, *weights, *losses;
} options;

typedef struct model {
    jf_var parameters[PARAMETERS];
    jf_var means[PARAMETERS], squares[PARAMETERS], steps; /* AdamW's state */
} model;

static const char *const names[PARAMETERS] = {
    "conv1.weight", "conv1.bias", "conv2.weight", "conv2.bias",
    "fc1.weight",   "fc1.bias",   "fc2.weight",   "fc2.bias",
};

/* ---- The network. An error in any call reaches the next status, so few checks are enough. ---- */

static jf_var logits(const jf_var *p, jf_var images) {
    const jf_window padded = {.size = sizeof padded, .padding = {1, 1}};
    jf_var x = jf_divide(jf_astype(jf_expand_dims(images, 1), JF_FLOAT32), jf_int(255));
    x = jf_relu(jf_max_pool(jf_conv(x, p[0], p[1], 1, &padded), JF_LIST(2, 2), NULL));
    x = jf_relu(jf_max_pool(jf_conv(x, p[2], p[3], 1, &padded), JF_LIST(2, 2), NULL));
    x = jf_relu(jf_linear(jf_reshape(x, JF_LIST(jf_extent(images, 0), -1)), p[4], p[5]));
    return jf_linear(x, p[6], p[7]);
}

/* Weights start as PyTorch's do: uniform within 1 / sqrt(the inputs to one output). */
static jf_var random_weights(jf_random_key *key, int64_t inputs, int ndim, const int64_t *shape) {
    jf_scope scope = jf_scope_begin();
    jf_var centred = jf_subtract(jf_random_uniform(*key, JF_FLOAT32, ndim, shape), jf_real(0.5));
    jf_var weights = jf_keep(jf_multiply(centred, jf_real(2 / sqrt((double)inputs))));
    jf_scope_end(scope);
    key->draw++;
    return weights;
}

/* The weights, and a bias for each output. */
static void add_layer(model *net, int first, jf_random_key *key, int ndim, const int64_t *shape) {
    int64_t inputs = 1;
    for (int axis = 1; axis < ndim; axis++)
        inputs *= shape[axis];
    for (int k = first; k < first + 2; k++) {
        int rank = k == first ? ndim : 1;
        net->parameters[k] = random_weights(key, inputs, rank, shape);
        net->means[k] = jf_zeros(JF_FLOAT32, rank, shape);
        net->squares[k] = jf_zeros(JF_FLOAT32, rank, shape);
    }
}

static model new_model(jf_random_key *key) {
    model net = {.steps = jf_zeros(JF_INT64, 0, NULL)};
    add_layer(&net, 0, key, JF_LIST(32, 1, 3, 3));
    add_layer(&net, 2, key, JF_LIST(64, 32, 3, 3));
    add_layer(&net, 4, key, JF_LIST(128, (int64_t)64 * 7 * 7));
    add_layer(&net, 6, key, JF_LIST(10, 128));
    return net;
}

/* The forward pass, its gradient and the update are one graph, which jf_adamw evaluates. */
static bool train_step(const model *net, jf_var images, jf_var labels, double rate, float *loss) {
    jf_var watched[PARAMETERS], gradients[PARAMETERS + 1]; /* and then the loss */
    for (int k = 0; k < PARAMETERS; k++)
        watched[k] = jf_watch(net->parameters[k]);
    jf_var *mean = &gradients[PARAMETERS];
    *mean = jf_cross_entropy(logits(watched, images), labels, JF_ABSENT, -1, JF_LOSS_MEAN);
    if (jf_grad(*mean, PARAMETERS, watched, gradients) != JF_OK)
        return false;

    /* Nothing then keeps the old weights, or an activation once it has been used. */
    for (int k = 0; k < PARAMETERS; k++)
        jf_release(watched[k]);
    if (jf_all_reduce_together(PARAMETERS + 1, gradients, "mean", gradients) != JF_OK)
        return false;
    const jf_update update = {
        .size = sizeof update,
        .count = PARAMETERS,
        .parameters = net->parameters,
        .gradients = gradients,
        .rate = jf_real(rate),
        .weight_decay = 1e-2,
        .result_count = 1,
        .results = mean,
    };
    return jf_adamw(&update, net->means, net->squares, net->steps, 0.9, 0.999, 1e-8) == JF_OK &&
           jf_read(*mean, loss, sizeof *loss) == JF_OK;
}

/* ---- Training and testing ---- */

typedef struct usage {
    uint64_t compiles;
    double arrays, resident; /* in MB */
} usage;

static usage usage_now(void) {
    jf_statistics now = {.size = sizeof now};
    jf_stats(&now);
    return (usage){now.compiles, (double)now.bytes_live / 1e6, status_megabytes("VmRSS")};
}

static bool train(const model *net, data_set set, const options *given, jf_random_key key,
                  FILE *losses) {
    const int64_t share = given->batch / jf_rank_count(), first = jf_rank() * share;
    progress shown = progress_begin(given->steps);
    usage early = usage_now();
    bool succeeded = true;
    for (int64_t step = 0; step < given->steps && succeeded; step++, key.draw++) {
        jf_scope scope = jf_scope_begin();
        jf_var picks = jf_random_integers(key, jf_int(0), jf_int(jf_size(set.labels) - 1), JF_INT64,
                                          JF_LIST(given->batch));
        picks = jf_slice(picks, 0, first, first + share, 1);

        /* The rate rises over the first tenth of the run, and then falls to nothing. */
        double done = ((double)step + 0.5) / (double)given->steps;
        double rate = PEAK_RATE * fmin(done / 0.1, (1 - done) / 0.9);
        float loss;
        succeeded = train_step(net, jf_take(set.images, picks, 0), jf_take(set.labels, picks, 0),
                               rate, &loss);
        jf_scope_end(scope);
        if (succeeded)
            progress_step(&shown, loss);
        if (succeeded && losses)
            fprintf(losses, "%.9g\n", loss);
        if (step < FIRST_STEPS)
            early = usage_now();
    }
    progress_end(&shown);
    if (!succeeded)
        return false;
    usage late = usage_now();
    printf("compiles:     %" PRIu64 " in the first %d steps, %" PRIu64 " after them\n",
           early.compiles, FIRST_STEPS, late.compiles - early.compiles);
    printf("arrays:       %.2f MB after the first steps, %.2f MB after the last\n", early.arrays,
           late.arrays);
    printf("resident:     %.0f MB after the first steps, %.0f MB after the last\n", early.resident,
           late.resident);
    return true;
}

static bool test(const model *net, data_set set) {
    int64_t count = jf_size(set.labels), correct = 0;
    const int64_t first = (int64_t)jf_rank() * TEST_BATCH,
                  round = (int64_t)jf_rank_count() * TEST_BATCH;
    for (int64_t at = first, found; at < count; at += round, correct += found) {
        jf_scope scope = jf_scope_begin();
        jf_var scores = logits(net->parameters, jf_slice(set.images, 0, at, at + TEST_BATCH, 1));
        jf_var right = jf_equal(jf_argmax(scores, JF_LIST(1), false),
                                jf_slice(set.labels, 0, at, at + TEST_BATCH, 1));
        jf_status status = jf_read(jf_sum(right, JF_ALL_AXES, false), &found, sizeof found);
        jf_scope_end(scope);
        if (status != JF_OK)
            return false;
    }
    if (jf_read(jf_all_reduce(jf_int(correct), "sum"), &correct, sizeof correct) != JF_OK)
        return false;
    printf("accuracy:     %.2f%% of %" PRId64 " test images\n",
           100.0 * (double)correct / (double)count, count);
    return true;
}

static bool save(const model *net, const char *path) {
    const jf_weights weights = {
        .size = sizeof weights, .count = PARAMETERS, .names = names, .arrays = net->parameters};
    if (jf_save_safetensors(path, &weights) != JF_OK)
        return false;
    printf("weights:      saved in %s\n", path);
    return true;
}

static bool run(const options *given, FILE *losses) {
    data_set training, testing;
    if (!idx_load_set(given->folder, "train", &training) ||
        !idx_load_set(given->folder, "t10k", &testing))
        return false;
    puts("Fashion-MNIST (Zalando Research), by a convolutional network");
    if (jf_rank_count() > 1)
        printf("ranks:        %d, with %" PRId64 " images of each batch\n", jf_rank_count(),
               given->batch / jf_rank_count());

    /* With one key, all ranks draw the same weights and the same batches. */
    jf_random_key key = {.seed = (uint64_t)given->seed};
    model net = new_model(&key);
    bool succeeded = train(&net, training, given, key, losses) && test(&net, testing) &&
                     (!given->weights || save(&net, given->weights));
    if (!succeeded)
        fprintf(stderr, "%s\n", jf_last_error());
    for (int k = 0; k < PARAMETERS; k++)
        jf_release(net.parameters[k]);
    return succeeded;
}

/* Only rank 0 prints and writes files. */
static bool run_as_rank(options given) {
    if (jf_rank() < 0) {
        fprintf(stderr, "%s\n", jf_last_error());
        return false;
    }
    if (given.batch % jf_rank_count()) {
        fprintf(stderr, "%d ranks cannot share a batch of %" PRId64 " equally\n", jf_rank_count(),
                given.batch);
        return false;
    }
    if (jf_rank() > 0) {
        given.weights = NULL;
        return freopen("/dev/null", "w", stdout) && run(&given, NULL);
    }
    if (!given.losses)
        return run(&given, NULL);
    FILE *losses = fopen(given.losses, "w");
    bool succeeded = losses && run(&given, losses);
    if (losses && fclose(losses) == 0)
        return succeeded;
    perror(given.losses);
    return false;
}

/* ---- The command line ---- */

static bool read_number(int64_t least, int64_t *number) {
    char *end;
    errno = 0;
    *number = strtoll(optarg, &end, 10);
    if (!errno && end > optarg && !*end && *number >= least)
        return true;
    fprintf(stderr, "'%s' is not a whole number from %" PRId64 " up\n", optarg, least);
    return false;
}

static bool read_options(int argc, char **argv, options *given) {
    static const struct option known[] = {
        {"steps", required_argument, NULL, 'n'},  {"batch", required_argument, NULL, 'b'},
        {"seed", required_argument, NULL, 's'},   {"save", required_argument, NULL, 'w'},
        {"losses", required_argument, NULL, 'l'}, {0},
    };
    for (int letter; (letter = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (letter == 'w')
            given->weights = optarg;
        else if (letter == 'l')
            given->losses = optarg;
        else if (!(letter == 'n' && read_number(1, &given->steps)) &&
                 !(letter == 'b' && read_number(1, &given->batch)) &&
                 !(letter == 's' && read_number(0, &given->seed)))
            return false;
    }
    given->folder = argv[optind];
    return optind == argc - 1;
}

int main(int argc, char **argv) {
    options given = {.steps = 3000, .batch = 64};
    if (!read_options(argc, argv, &given)) {
        fprintf(stderr,
                "usage: %s [--steps 3000] [--batch 64] [--seed 0] [--save FILE] [--losses FILE] "
                "FOLDER\n"
                "FOLDER holds Fashion-MNIST's four IDX files. --save writes the weights, as "
                "safetensors,\nand --losses a line for each step. Under mpirun the ranks share "
                "each batch.\n",
                argv[0]);
        return 2;
    }
    jf_scope scope = jf_scope_begin();
    bool succeeded = run_as_rank(given);
    jf_scope_end(scope);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
