#include "device/routines/workspace.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"

enum {
    FEW_AXES = 4, /* a route has room for these, or else for all */
    AXIS_WORDS = 4,
    MOST_OWN_WORDS = 16,
    MOST_SETTINGS = 9,
};

char *workspace_take(workspace *w, int64_t count, int64_t size) {
    size_t bytes;
    if (w->status != JF_OK)
        return NULL;
    if (w->taken == MOST_SCRATCH_BLOCKS || __builtin_mul_overflow(count, size, &bytes)) {
        w->status = fail_memory();
        return NULL;
    }
    char *block = w->blocks[w->taken++] = device_take(w->device, bytes);
    if (!block)
        w->status = error_status();
    return block;
}

void workspace_keep(workspace *w, int kept) {
    while (w->taken > kept)
        device_give(w->device, w->blocks[--w->taken]);
}

void workspace_zero(workspace *w, char *to, int64_t bytes) {
    if (w->status == JF_OK)
        w->status = device_zero(w->device, to, bytes);
}

jf_status workspace_end(workspace *w) {
    workspace_keep(w, 0);
    return w->status;
}

void route_add(route *r, route_axis axis) {
    if (axis.extent == 1)
        return;
    r->size *= axis.extent;
    bool merges = r->rank > 0;
    for (int k = 0; merges && k < 3; k++)
        merges = r->axes[r->rank - 1].steps[k] == axis.extent * axis.steps[k];
    if (merges)
        axis.extent *= r->axes[--r->rank].extent;
    r->axes[r->rank++] = axis;
}

void workspace_launch(workspace *w, const routine_launch *launch) {
    if (w->status != JF_OK || !launch->blocks)
        return;
    int64_t words[MOST_OWN_WORDS + 1 + AXIS_WORDS * JF_MAX_DIMS] = {0};
    int word_count = launch->word_count, count = 0;
    memcpy(words, launch->words, word_count * sizeof *words);

    setting settings[MOST_SETTINGS];
    for (; count < 4 && launch->settings[count].name; count++)
        settings[count] = launch->settings[count];
    if (launch->route) {
        const int rank = launch->route->rank, room = rank <= FEW_AXES ? FEW_AXES : JF_MAX_DIMS;
        settings[count++] = (setting){"ROUTE", .number = word_count};
        settings[count++] = (setting){"AXES", .number = room};
        words[word_count++] = rank;
        for (int k = 0; k < rank; k++)
            memcpy(&words[word_count + AXIS_WORDS * k], &launch->route->axes[rank - 1 - k],
                   sizeof(route_axis));
        word_count += AXIS_WORDS * room;
    }
    settings[count++] = (setting){"THREADS", .number = ROUTINE_THREADS};
    settings[count++] = (setting){"POINTERS", .number = launch->pointer_count};
    settings[count++] = (setting){"WORDS", .number = word_count};

    jfpp_definition definitions[MOST_SETTINGS];
    char numbers[MOST_SETTINGS][12];
    for (int k = 0; k < count; k++) {
        snprintf(numbers[k], sizeof numbers[k], "%d", settings[k].number);
        definitions[k].name = settings[k].name;
        definitions[k].text = settings[k].text ? settings[k].text : numbers[k];
    }
    const device_call call = {.blocks = launch->blocks,
                              .threads = ROUTINE_THREADS,
                              .pointer_count = launch->pointer_count,
                              .word_count = word_count,
                              .pointers = launch->pointers,
                              .words = words};
    w->status = device_launch_template(w->device, launch->name, definitions, count, &call);
}
