/* Processes that share a cache are killed, its files are damaged, and kernels come and go for a
 * long time. All computing is done in children. With any argument, these are the long forms. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "core/support.h"
#include "process.h"

enum {
    LENGTH = 37,
    OPS = 10,
    FORMULAS = OPS * OPS * OPS * OPS,
    SHARERS = 3,
    SHARED_FORMULAS = 24,
};

static bool exhaustive;

/* Written by the children. */
static struct { _Atomic long warnings, hits, evaluations; } * totals;

static uint32_t apply(int op, uint32_t a, uint32_t b) {
    const uint32_t results[OPS] = {a + b, a - b,         a * b,         a ^ b, a | b,
                                   a & b, a > b ? a : b, a < b ? a : b, a / b, a % b};
    return results[op];
}

/* Each digit of the number is an op, so each number is a kernel. */
static void evaluate(long formula) {
    static jf_var (*const functions[OPS])(jf_var, jf_var) = {
        jf_add,         jf_subtract, jf_multiply, jf_bitwise_xor,  jf_bitwise_or,
        jf_bitwise_and, jf_maximum,  jf_minimum,  jf_floor_divide, jf_remainder};
    uint32_t want[LENGTH], operand[LENGTH], got[LENGTH];
    for (int k = 0; k < LENGTH; k++)
        want[k] = (uint32_t)random_below(1LL << 32);
    jf_scope scope = jf_scope_begin();
    jf_var x = jf_asarray(want, JF_UINT32, JF_LIST(LENGTH));
    for (long place = 1; place < FORMULAS; place *= OPS) {
        int op = (int)(formula / place % OPS);
        for (int k = 0; k < LENGTH; k++) {
            operand[k] = 1 + (uint32_t)random_below(1 << 16);
            want[k] = apply(op, want[k], operand[k]);
        }
        x = functions[op](x, jf_asarray(operand, JF_UINT32, JF_LIST(LENGTH)));
    }
    if (jf_read(x, got, sizeof got) != JF_OK || memcmp(got, want, sizeof got) != 0) {
        fprintf(stderr, "formula %ld is wrong: %s\n", formula, jf_last_error());
        _exit(1);
    }
    jf_scope_end(scope);
    totals->evaluations++;
}

static void count_warning(const char *line, void *context) {
    (void)line, (void)context;
    totals->warnings++;
}

static pid_t start(void (*body)(long), long argument, const char *limit) {
    fflush(NULL);
    pid_t process = fork();
    need(process >= 0, "fork");
    if (process)
        return process;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    checks_failed = 0;
    jf_set_log_callback(count_warning, NULL);
    set_option("cache", in_scratch("cache"));
    set_option("cache_limit", limit);
    set_option("tier", "tcc");
    body(argument);
    jf_shutdown();
    exit(checks_failed != 0);
}

static void run_the_shared_formulas(long unused) {
    (void)unused;
    for (long formula = 0; formula < SHARED_FORMULAS; formula++)
        evaluate(formula);
    totals->hits += (long)statistics().disk_hits;
}

static long hits_of_a_run(void) {
    totals->hits = 0;
    CHECK(await_child(start(run_the_shared_formulas, 0, "1G")) == 0);
    return totals->hits;
}

static void start_afresh(void) {
    remove_tree(in_scratch("cache"));
    totals->warnings = totals->evaluations = 0;
}

/* It reads old rows, adds new ones, and evicts. */
static void churn(long formula) {
    for (;; formula += 7) {
        evaluate(formula % FORMULAS);
        evaluate(formula % SHARED_FORMULAS);
        jf_wait_compiles();
    }
}

static bool has_journal(void) {
    return access(in_scratch("cache/kernels.sqlite-journal"), F_OK) == 0;
}

static void kills_lose_nothing(void) {
    start_afresh();
    int rounds = exhaustive ? 200 : 20, interrupted_writes = 0;
    for (int round = 0; round < rounds; round++) {
        pid_t sharers[SHARERS];
        long goal = totals->evaluations + random_below(40);
        for (int k = 0; k < SHARERS; k++)
            sharers[k] = start(churn, random_below(FORMULAS), "200K");
        for (int naps = 0; totals->evaluations < goal && naps < 10000; naps++)
            usleep(200);
        /* Half of the rounds end them one by one, and the rest all at once, during a write. */
        for (int looks = 0; round % 2 && looks < 100000 && !has_journal(); looks++)
            usleep(20);
        for (int k = 0; k < SHARERS; k++) {
            if (round % 2 == 0)
                usleep((useconds_t)random_below(3000));
            kill(sharers[k], SIGKILL);
        }
        for (int k = 0; k < SHARERS; k++)
            CHECK(await_child(sharers[k]) == 128 + SIGKILL);
        interrupted_writes += has_journal();
        hits_of_a_run();
    }
    CHECK(hits_of_a_run() == SHARED_FORMULAS && totals->warnings == 0);
    printf("%d rounds of %d kills, %d of which left a journal; %ld evaluations\n", rounds, SHARERS,
           interrupted_writes, totals->evaluations);
}

static void damage(void) {
    const char *name = random_below(6) ? "cache/kernels.sqlite" : "cache/kernels.sqlite-journal";
    int file = open(in_scratch(name), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    need(file >= 0, name);
    int64_t size = lseek(file, 0, SEEK_END) + 1, length = 1 + random_below(4096);
    unsigned char bytes[4096] = {0};
    switch (random_below(6)) {
    case 0:
        need(ftruncate(file, random_below(2 * size)) == 0, "ftruncate");
        length = 0;
        break;
    case 1: /* One part over another. */
        length = pread(file, bytes, length, random_below(size));
        break;
    case 2: /* Zeros. */
        break;
    case 3:
        for (int k = 0; k < length; k++)
            bytes[k] = (unsigned char)random_below(256);
        break;
    default: /* A byte among the first few pages, which hold the schema and the trees' roots. */
        size = random_below(2) ? 128 : 6 * 4096;
        bytes[0] = (unsigned char)random_below(256);
        length = 1;
    }
    need(pwrite(file, bytes, length, random_below(size)) == length, "pwrite");
    close(file);
}

/* Half of the damage is done while the file is in use. */
static void damage_is_a_miss(void) {
    start_afresh();
    int rounds = exhaustive ? 200 : 20, healed = 0;
    hits_of_a_run();
    for (int round = 0; round < rounds; round++) {
        for (int64_t count = 1 + random_below(4); count; count--)
            damage();
        totals->warnings = 0;
        pid_t user = start(run_the_shared_formulas, 0, "1G");
        usleep((useconds_t)random_below(5000));
        if (round % 2)
            damage();
        CHECK(await_child(user) == 0 && totals->warnings <= 1);

        /* Some damage makes it look like another program's file, which nothing overwrites. */
        hits_of_a_run();
        if (hits_of_a_run() == SHARED_FORMULAS) {
            healed++;
        } else {
            start_afresh();
            hits_of_a_run();
        }
    }
    CHECK(healed > rounds / 2);
    printf("%d rounds of damage, %d of which healed\n", rounds, healed);
}

enum {
    CACHE_LIMIT = 4 << 20
};

/* There are more kernels than stay in memory, and more than fit the cache. */
static void go_round(long kernels) {
    const int passes = exhaustive ? 10 : 2, repeats = exhaustive ? 10 : 4;
    long settled = 0, resident = 0;
    struct stat file = {0};
    for (int pass = 0; pass < passes; pass++) {
        for (long formula = 0; formula < kernels; formula++) {
            for (int repeat = 0; repeat < repeats; repeat++)
                evaluate(formula);
            if (formula % 100 == 99)
                jf_wait_compiles();
        }
        CHECK(pass || statistics().compiles == (uint64_t)kernels);
        resident = resident_bytes();
        settled = pass ? settled : resident;
        CHECK(SANITIZED || resident <= settled + (1 << 20));

        /* The limit is on rows, and the file has indexes and partly filled pages too. */
        CHECK(stat(in_scratch("cache/kernels.sqlite"), &file) == 0);
        CHECK(file.st_size > CACHE_LIMIT / 2 && file.st_size < CACHE_LIMIT * 3L / 2);
    }
    printf("%ld evaluations of %ld kernels: %ld bytes resident after the first pass, %ld after the "
           "last; a file of %ld\n",
           totals->evaluations, kernels, settled, resident, (long)file.st_size);
}

static void memory_and_the_cache_stay_bounded(void) {
    start_afresh();
    CHECK(await_child(start(go_round, exhaustive ? FORMULAS : 2500, "4M")) == 0);
    CHECK(totals->warnings == 0);
}

int main(int count, char **arguments) {
    (void)arguments;
    exhaustive = count > 1;
    totals = mmap(NULL, sizeof *totals, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    need(totals != MAP_FAILED, "mmap");
    make_scratch();
    RUN(kills_lose_nothing);
    RUN(damage_is_a_miss);
    RUN(memory_and_the_cache_stay_bounded);
    remove_tree(scratch);
    return finish();
}
