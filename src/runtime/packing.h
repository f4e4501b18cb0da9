/* Moves a tile's packs between their arrays and scratch memory. See stage_pack. */
#ifndef JF_RUNTIME_PACKING_H
#define JF_RUNTIME_PACKING_H

#include "runtime/schedule.h"

/* A pack in one thread's scratch: layers of runs, with a run for each field. */
typedef struct packed {
    char *runs;
    int64_t pitch, layer_pitch; /* the latter is 0 if all rows share one layer */

    /* What it holds. */
    char *array; /* at field 0 of the first lane */
    int64_t lanes, fields, layers;
} packed;

/* The scratch for tiles of this size. */
int64_t packing_bytes(const schedule *cuts, int64_t lanes, int64_t rows);

/* Lays out the packs in `scratch`, all empty. */
void packing_start(const schedule *cuts, char *scratch, packed *packs);

/* Makes a pack stand for the tile whose first access is at `corner`, and fills it if it is read. */
void packing_open(const schedule *cuts, int index, packed *held, char *corner, int64_t lanes,
                  int64_t rows);

/* Writes a pack to its array, if it is written. */
void packing_close(const schedule *cuts, int index, const packed *held);

#endif
