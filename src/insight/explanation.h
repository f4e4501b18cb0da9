/* A plan as jf_explain shows it: explain.c gathers it, and report.c writes it out. */
#ifndef JF_INSIGHT_EXPLANATION_H
#define JF_INSIGHT_EXPLANATION_H

#include "format.h"
#include "runtime/summary.h"

/* Why a value goes to memory: a word for programs, and a clause for people. */
typedef struct cut {
    const char *word, *clause;
} cut;

typedef struct explained_array {
    int number;       /* the same in every step that touches it */
    const node *node; /* of which only the dtype and the shape, which never change, are read */
    array_role role;
    cut reason; /* of what the step writes */
} explained_array;

typedef struct step {
    const group *g;
    explained_array *arrays, *arrays_end; /* without a call's unwanted outputs */
    const char **keys; /* of its kernels, and then NULL. Only a device has more than one */
    short_text name;   /* of the first; empty for a routine */
    traffic moved;
} step;

typedef struct explanation {
    step *steps;
    int count;
} explanation;

/* Needs no lock. */
jf_status explanation_write(const explanation *found, jf_format format, FILE *out);

#endif
