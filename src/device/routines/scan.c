/* Where there are too few columns to fill a device, the rows are cut into stretches. One launch
 * finds their totals, a scan of those gives what precedes each, and a last launch gives the
 * results. */
#include "base/numbers.h"
#include "device/routines/routines.h"
#include "graph/dtype.h"
#include "graph/layout.h"

/* None of these follows the device, so neither does the order of a sum. */
enum {
    ENOUGH_BLOCKS = 256,
    MOST_STRETCHES = 1024,
    FEW_TILES = 2,
};

/* What a block holds at a time. */
typedef struct tiling {
    int64_t matrices, rows, columns;
    int64_t shares; /* threads to a column */
} tiling;

/* In bytes, or a little more. */
static int state_size(const device_scan *scan) {
    const int size = dtypes[scan->dtype].size, part = dtypes[dtype_of_parts(scan->dtype)].size;
    if (scan->form == SCAN_OF_SUMS || dtype_is_integer(scan->dtype))
        return size;
    return size + part * (scan->form == SCAN_OF_RECURRENCE ? 2 : 1);
}

/* As many as shared memory holds. An odd number spreads the threads over its banks. */
static int rows_per_thread(const device_scan *scan) {
    const int size = state_size(scan);
    return size <= 4 ? 15 : size <= 8 ? 9 : size <= 16 ? 5 : 3;
}

static tiling tiling_of(const device_scan *scan) {
    const int64_t rows = greater(scan->rows, 1), items = rows_per_thread(scan);
    const int64_t shares =
        lesser(divide_up(rows, items), ROUTINE_THREADS / lesser(scan->columns, WARP));
    const int64_t columns = lesser(scan->columns, ROUTINE_THREADS / shares);
    return (tiling){lesser(scan->matrices, ROUTINE_THREADS / shares / columns),
                    lesser(rows, shares * items), columns, shares};
}

static void scan_level(workspace *w, const device_scan *scan, bool of_states) {
    static const char *const forms[] = {"sum", "product", "recurrence"};
    const tiling tile = tiling_of(scan);
    const int64_t across = divide_up(scan->columns, tile.columns);
    const int64_t blocks = divide_up(scan->matrices, tile.matrices) * across;
    const int64_t tiles = divide_up(greater(scan->rows, 1), tile.rows);
    const bool whole = blocks >= ENOUGH_BLOCKS || tiles <= FEW_TILES;
    const int64_t tiles_each = whole ? tiles : divide_up(tiles, MOST_STRETCHES / blocks);
    const int64_t stretches = divide_up(tiles, tiles_each);
    const int kept = w->taken;

    device_scan totals = {scan->form, scan->dtype, scan->matrices, stretches,
                          .columns = scan->columns};
    if (!whole)
        totals.elements = totals.results =
            workspace_take(w, scan->matrices * stretches * scan->columns, state_size(scan));
    const jf_dtype part = dtype_is_integer(scan->dtype) ? JF_UINT64 : dtype_of_parts(scan->dtype);
    for (int last = whole; last < 2; last++) {
        const routine_launch launch = {
            "gpu/routines/scan.jf",
            {{"FORM", .text = forms[scan->form]},
             {"T", .text = dtypes[part].code},
             {"PARTS", .number = 1 + dtype_is_complex(scan->dtype)},
             {"ITEMS", .number = rows_per_thread(scan)}},
            blocks * stretches,
            WITH_POINTERS(scan->elements, scan->links, last ? scan->results : NULL, totals.results),
            WITH_WORDS(scan->matrices, scan->rows, scan->columns, stretches, tiles_each * tile.rows,
                       across, tile.matrices, tile.rows, tile.columns, reciprocal_of(tile.rows),
                       reciprocal_of(tile.columns), tile.shares, scan->has_initial, scan->backward,
                       of_states)};
        workspace_launch(w, &launch);
        if (!last)
            scan_level(w, &totals, true);
    }
    workspace_keep(w, kept);
}

device_scan scan_along(const routine_array *x, int axis) {
    return (device_scan){.dtype = x->dtype,
                         .matrices = shape_size(axis, x->shape),
                         .rows = x->shape[axis],
                         .columns = shape_size(x->rank - axis - 1, x->shape + axis + 1),
                         .elements = x->data};
}

void scan_on_device(workspace *w, const device_scan *scan) {
    scan_level(w, scan, false);
}

void sum_prefixes(workspace *w, char *numbers, int64_t count, char *sums) {
    scan_on_device(
        w, &(device_scan){SCAN_OF_SUMS, JF_INT64, 1, count, 1, numbers, sums, .has_initial = true});
}
