/* Floats of every size as doubles. `brain` tells bfloat16 from float16. */
#include "ptx.h"

#include <math.h>

double float_value(uint64_t bits, int size, bool brain) {
    if (size == 64)
        return as_double(bits);
    if (size == 32 || brain)
        return as_float(size == 32 ? bits : bits << 16);
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    if (exponent == 31 && fraction)
        return NAN; /* a card drops its sign */
    double magnitude = exponent == 31 ? INFINITY
                       : exponent     ? ldexp(fraction + 1024, exponent - 25)
                                      : ldexp(fraction, -24);
    return bits & 0x8000 ? -magnitude : magnitude;
}

uint64_t float_bits(double value, int size, bool brain) {
    if (size == 64)
        return of_double(value);
    if (size == 32)
        return of_float((float)value);
    if (isnan(value))
        return 0x7fff;
    int fraction = brain ? 7 : 10, least = brain ? -126 : -14;
    int exponent = value == 0 || ilogb(value) < least ? least : ilogb(value);
    uint64_t sign = signbit(value) ? 0x8000 : 0, infinity = 0x7fff >> fraction << fraction;
    if (exponent > 1 - least)
        return sign | infinity;
    double steps = fabs(nearbyint(ldexp(value, fraction - exponent)));
    return sign | (((uint64_t)(exponent - least) << fraction) + (uint64_t)steps);
}
