/* Spares a device that lacks float64 those uses of it that float32 gives the same bits for: a
 * scalar that is only rounded to float32, and a quotient of two float32 numbers that is, as a
 * mean's is. Rounding a quotient twice does no harm, since float64 has over twice the digits. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "device/fused/pass.h"

static bool has_float64(const group *g) {
    for (const stage *nest = g->stages; nest < g->stages + g->stage_count; nest++)
        for (int k = 0; k < nest->code.count; k++)
            if (nest->code.instructions[k].dtype == JF_FLOAT64)
                return true;
    return false;
}

/* Gives whether no digit was lost. */
static bool narrow_scalar(unsigned long *scalar) {
    double value;
    memcpy(&value, scalar, sizeof value);
    float rounded = (float)value;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    *scalar = bits;
    return rounded == value || isnan(value);
}

/* `exact` has room to say of each float64 value whether float32 holds it. */
static bool narrow_program(const program *from, instruction *to, unsigned long *scalars,
                           bool *exact) {
    for (int k = 0; k < from->count; k++) {
        const instruction *i = &from->instructions[k];
        bool wide = i->dtype == JF_FLOAT64, casts = i->kind == INSTRUCTION_CAST;
        bool divides = wide && i->kind == INSTRUCTION_OP && i->code == OP_DIVIDE;
        bool rounds = casts && i->dtype == JF_FLOAT32;
        for (const int16_t *a = i->arguments; a < i->arguments + i->argument_count; a++)
            if (from->instructions[*a].dtype == JF_FLOAT64 && !rounds && !(divides && exact[*a]))
                return false;
        if (wide && i->kind == INSTRUCTION_SCALAR)
            exact[k] = narrow_scalar(scalars);
        else if (wide && casts && from->instructions[i->arguments[0]].dtype == JF_FLOAT32)
            exact[k] = true;
        else if (wide && !divides)
            return false;
        scalars += i->kind == INSTRUCTION_SCALAR;
        to[k] = *i;
        to[k].dtype = wide ? JF_FLOAT32 : i->dtype;
    }
    return true;
}

jf_status narrow_for(device_id device, arena *memory, const group **g) {
    const device_facts *facts = device_open(device);
    if (!facts)
        return error_status();
    if (facts->has_float64 || !has_float64(*g))
        return JF_OK;
    group *copy = arena_take(memory, 1, sizeof *copy);
    if (!copy)
        return JF_ERROR_MEMORY;
    *copy = **g;
    *g = copy;
    for (stage *nest = copy->stages; nest < copy->stages + copy->stage_count; nest++) {
        instruction *code = arena_take(memory, nest->code.count, sizeof *code);
        unsigned long *scalars = arena_take(memory, nest->scalar_count + 1, sizeof *scalars);
        bool *exact = arena_take(memory, nest->code.count, sizeof *exact);
        if (!code || !scalars || !exact)
            return JF_ERROR_MEMORY;
        for (int k = 0; k < nest->scalar_count; k++)
            scalars[k] = nest->scalars[k];
        if (!narrow_program(&nest->code, code, scalars, exact))
            return device_check_dtype(device, JF_FLOAT64);
        nest->code.instructions = code;
        nest->scalars = scalars;
    }
    return JF_OK;
}
