/* Moves bytes between the ranks, and sees that they all mean the same by it. It does no arithmetic.
 * Nothing here takes the graph's lock. */
#ifndef JF_CLUSTER_EXCHANGE_H
#define JF_CLUSTER_EXCHANGE_H

#include "cluster/library.h"

/* Set by exchange_open, and constant from then on. */
extern int own_rank, rank_count;

/* A list has a piece for each rank. */
typedef enum exchange_kind {
    EXCHANGE_GATHER,    /* from a piece, to the list of every rank's */
    EXCHANGE_SWAP,      /* from a list, to the list of the pieces that are meant for this rank */
    EXCHANGE_BROADCAST, /* from a piece, to the root's */
} exchange_kind;

typedef struct exchange {
    exchange_kind kind;
    int root;
    int64_t piece_bytes;
    const char *from;
    char *to;
    int64_t number; /* of the exchanges that this rank's program has had before it */

    /* What the program asked for: a line that ends in "of", and a line for each array. */
    const char *purpose;
} exchange;

/* Makes a communicator, with all the other ranks. */
jf_status exchange_open(void);

/* Returns when this rank's part is done. If the ranks disagree, it fails on all of them. Once one
 * has failed under way, all later ones fail in the same way. */
jf_status exchange_run(const exchange *wanted);

/* Whether one has. */
bool exchange_is_broken(void);

/* The last exchange, which fails unless every other rank is leaving too. */
jf_status exchange_close(void);

#endif
