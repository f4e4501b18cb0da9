/* What the examples show of a run: its time and memory, a progress bar and a plot of the loss. */
#ifndef EXAMPLES_PROGRESS_H
#define EXAMPLES_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

enum {
    PLOT_COLUMNS = 60
};

/* Each column of the plot has the mean of a run of steps, so a long run takes no more memory. */
typedef struct progress {
    int64_t steps, done;
    double started, drawn; /* in milliseconds */
    double sums[PLOT_COLUMNS], counts[PLOT_COLUMNS];
} progress;

double milliseconds(void);

/* A field of /proc/self/status, such as "VmRSS"; 0 if it cannot be read. */
double status_megabytes(const char *field);

progress progress_begin(int64_t steps);

/* Moves the bar, if standard error is a terminal. */
void progress_step(progress *run, double loss);

/* Clears the bar. If every step was done, prints the plot, the last loss and the time. */
void progress_end(const progress *run);

#endif
