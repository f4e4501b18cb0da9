/* Draws the arguments. */
#include "samples.h"

#include <float.h>
#include <math.h>

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))

static const long double half_pi = 1.57079632679489661923132169163975144L;

typedef struct sampler {
    samples *drawn;
    int count;
    uint64_t state;
    int digits;
    double tiniest, least_normal, largest;
} sampler;

/* SplitMix64. */
static double uniform(sampler *from, double low, double high) {
    uint64_t bits = from->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (double)(low + ((long double)high - low) * 0x1p-64L * (bits ^ bits >> 31));
}

static double either_sign(sampler *from, double x) {
    return copysign(x, uniform(from, -1, 1));
}

/* A positive number whose exponent is uniform. */
static double between_powers(sampler *from, double low, double high) {
    const int exponent = (int)floor(uniform(from, low, high));
    return ldexp(uniform(from, 1, 2), exponent);
}

static double any_size(sampler *from) {
    return either_sign(from, between_powers(from, log2(from->tiniest), log2(from->largest)));
}

static double narrow(const sampler *from, double x) {
    return from->drawn->dtype == JF_FLOAT32 ? (float)x : x;
}

static double next_towards(const sampler *from, double x, double goal) {
    return from->drawn->dtype == JF_FLOAT32 ? nextafterf((float)x, (float)goal)
                                            : nextafter(x, goal);
}

static void add(sampler *to, double x, double y) {
    to->drawn->x[to->count] = narrow(to, x);
    to->drawn->y[to->count++] = narrow(to, y);
}

static void add_special_pairs(sampler *to) {
    const double whole = ldexp(1, to->digits);
    const double sizes[] = {0,          to->tiniest, to->least_normal, 0.5,       1,     1.5,
                            2,          3,           whole / 2 - 0.5,  whole - 1, whole, 0x1p31,
                            0x1p32 + 1, to->largest, INFINITY,         NAN};
    for (int i = 0; i < 2 * COUNT(sizes); i++)
        for (int j = 0; j < 2 * COUNT(sizes); j++)
            add(to, i % 2 ? -sizes[i / 2] : sizes[i / 2], j % 2 ? -sizes[j / 2] : sizes[j / 2]);
}

static void add_edges(sampler *to) {
    const double overflow = log(to->largest);
    const double edges[] = {to->tiniest,
                            to->least_normal,
                            to->largest,
                            sqrt(to->largest),
                            overflow,
                            overflow + log(2),
                            log(to->least_normal),
                            log(to->tiniest),
                            log(to->tiniest) - log(2),
                            log(2) / 4,
                            log(2) / 2,
                            0.5,
                            0.75,
                            1,
                            1.5,
                            10,
                            20,
                            64,
                            170,
                            1400,
                            0x1p16,
                            0x1p22,
                            0x1p47,
                            0x1p60,
                            0x1p-60};
    for (int i = 0; i < COUNT(edges); i++) {
        double below = edges[i], above = edges[i];
        for (int step = 0; step < 16; step++) {
            add(to, below, 1);
            add(to, -below, -1);
            add(to, above, 2);
            add(to, -above, 3);
            below = next_towards(to, below, 0);
            above = next_towards(to, above, INFINITY);
        }
    }
}

/* Numbers unusually close to a multiple of pi / 2, from its continued fraction. */
static void add_hard_angles(sampler *to) {
    const double angles[] = {0x1.f9cbe2p7,         0x1.47d0fep34,        0x1.f37c8ap95,
                             0x1.6c6cbc45dc8dep5,  0x1.b951f1572eba5p23, 0x1.5c9508c58aafap32,
                             0x1.de5e5054e921bp34, 0x1.065c829d6873p39,  0x1.898ac3ec1cac8p40,
                             0x1.6ac5b262ca1ffp849};
    for (int i = 0; i < COUNT(angles); i++)
        for (int doublings = 0; doublings < 12; doublings++)
            add(to, ldexp(angles[i], doublings), 1);
}

static double random_x(sampler *from) {
    switch ((int)uniform(from, 0, 10)) {
    case 0:
    case 1:
        return any_size(from);
    case 2:
    case 3:
        return uniform(from, -1, 1);
    case 4:
        return uniform(from, -4, 4);
    case 5:
        return uniform(from, -20, 20);
    case 6:
        return uniform(from, log(from->tiniest) - 2, log(from->largest) + 2);
    case 7:
        return either_sign(from, between_powers(from, -from->digits, from->digits));
    case 8:
        return either_sign(from, 1 + either_sign(from, between_powers(from, -from->digits, 0)));
    default: /* where the reduction of an angle cancels the most */
        return either_sign(from, (double)(half_pi * floor(between_powers(from, 0, from->digits))));
    }
}

static double random_y(sampler *from, double x) {
    switch ((int)uniform(from, 0, 7)) {
    case 0:
        return any_size(from);
    case 1:
        return round(uniform(from, -40, 40));
    case 2:
        return x * uniform(from, -4, 4);
    case 3: /* odd or even, up to where all are even */
        return either_sign(from, floor(between_powers(from, 0, from->digits + 2)));
    case 4: /* a power that all but overflows */
        return (log(from->largest) - between_powers(from, -36, 0)) / log(fabs(x));
    default: /* a power of any size */
        return uniform(from, log(from->tiniest), log(from->largest)) / log(fabs(x));
    }
}

void draw_samples(samples *drawn, jf_dtype dtype, uint64_t seed) {
    sampler from = dtype == JF_FLOAT32
                       ? (sampler){drawn, 0, seed, FLT_MANT_DIG, FLT_TRUE_MIN, FLT_MIN, FLT_MAX}
                       : (sampler){drawn, 0, seed, DBL_MANT_DIG, DBL_TRUE_MIN, DBL_MIN, DBL_MAX};
    drawn->dtype = dtype;
    add_special_pairs(&from);
    add_edges(&from);
    add_hard_angles(&from);
    while (from.count < SAMPLE_COUNT) {
        const double x = narrow(&from, random_x(&from));
        add(&from, x, random_y(&from, x));
    }
}
