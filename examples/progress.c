#include "progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    BAR_COLUMNS = 30,
    BAR_MILLISECONDS = 100,
    PLOT_ROWS = 10,
};

double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

double status_megabytes(const char *field) {
    double kibibytes = 0;
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        return 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, field, strlen(field)) == 0)
            kibibytes = strtod(line + strlen(field) + 1, NULL);
    fclose(status);
    return kibibytes * 1024 / 1e6;
}

progress progress_begin(int64_t steps) {
    return (progress){.steps = steps, .started = milliseconds()};
}

static int plot_columns(const progress *run) {
    return run->steps < PLOT_COLUMNS ? (int)run->steps : PLOT_COLUMNS;
}

static double mean_loss(const progress *run, int column) {
    return run->sums[column] / run->counts[column];
}

void progress_step(progress *run, double loss) {
    int column = (int)((double)run->done++ * plot_columns(run) / (double)run->steps);
    run->sums[column] += loss;
    run->counts[column]++;

    double now = milliseconds(), share = (double)run->done / (double)run->steps;
    if (now - run->drawn < BAR_MILLISECONDS || !isatty(STDERR_FILENO))
        return;
    run->drawn = now;
    char bar[BAR_COLUMNS + 1] = {0};
    memset(bar, '#', (size_t)(share * BAR_COLUMNS));
    fprintf(stderr, "\r[%-*s] %" PRId64 "/%" PRId64 "  loss %.3f  %.0f s left\033[K", BAR_COLUMNS,
            bar, run->done, run->steps, mean_loss(run, column),
            (now - run->started) * (1 / share - 1) / 1e3);
}

/* The scale is logarithmic, or the first few steps would flatten all the others. */
static void plot(const progress *run) {
    const int columns = plot_columns(run);
    double low = INFINITY, high = -INFINITY;
    for (int column = 0; column < columns; column++) {
        double height = log(mean_loss(run, column));
        low = isfinite(height) ? fmin(low, height) : low;
        high = isfinite(height) ? fmax(high, height) : high;
    }
    if (low >= high)
        return;
    const double row_height = (high - low) / (PLOT_ROWS - 1);
    for (int row = PLOT_ROWS - 1; row >= 0; row--) {
        printf("%6.3f |", exp(low + row * row_height));
        for (int column = 0; column < columns; column++)
            putchar(round((log(mean_loss(run, column)) - low) / row_height) == row ? '*' : ' ');
        putchar('\n');
    }
    fputs("  loss +", stdout);
    for (int column = 0; column < columns; column++)
        putchar('-');
    printf(" step %" PRId64 "\n", run->steps);
}

void progress_end(const progress *run) {
    double took = milliseconds() - run->started;
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    if (run->done < run->steps)
        return;
    plot(run);
    printf("loss:         %.4f at first, %.4f at last\n", mean_loss(run, 0),
           mean_loss(run, plot_columns(run) - 1));
    printf("time:         %.1f s, %.2f ms a step\n", took / 1e3, took / (double)run->steps);
}
