/* A fuzzer's input, read as the arguments of calls: mostly plausible, and sometimes anything. */
#ifndef JF_TESTS_HOST_FUZZ_CHOICES_H
#define JF_TESTS_HOST_FUZZ_CHOICES_H

#include <jitfuse.h>
#include <math.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define ONE_OF(type, ...) ((type[]){__VA_ARGS__})[below(COUNT(((type[]){__VA_ARGS__})))]

enum {
    REGISTERS = 8,
    LONGEST_LIST = 4,
    LISTS = 8, /* of each kind, that one call may take */
};

static const uint8_t *unread, *input_end;
static jf_var registers[REGISTERS];
static int newest;

static inline int below(int limit) {
    return (unread < input_end ? *unread++ : 0) % limit;
}

static inline bool flag(void) {
    return below(2);
}

static inline bool rarely(void) {
    return below(256) >= 248;
}

static inline int64_t number(void) {
    if (rarely())
        return ONE_OF(int64_t, INT64_MIN, INT64_MAX, INT64_MIN + 1, INT32_MIN, INT32_MAX, 1LL << 31,
                      1LL << 32, 1LL << 62, 1000, -1000, 65, 257);
    return ONE_OF(int64_t, 1, 2, 3, 0, 4, -1, 6, -2, 5, 17, -3, 1, 2, 3, 0, 4);
}

static inline int any_axis(void) {
    return rarely() ? (int)number() : ONE_OF(int, 0, 1, -1, 2, 0, -2, 3, -1);
}

static inline double any_real(void) {
    return ONE_OF(double, 0.5, 1, 0, -1, 0.9, 2, 1e-5, -0.0, 1e300, NAN, INFINITY, -INFINITY);
}

/* One of an enum's `count` values, or a number that is none of them. */
static inline int any_member(int count) {
    return rarely() ? (int)number() : below(count);
}

static inline jf_dtype any_dtype(void) {
    return any_member(JF_COMPLEX128 + 1);
}

static inline jf_var any_scalar(void) {
    switch (below(8)) {
    case 0:
        return jf_bool(flag());
    case 1:
        return jf_uint(number());
    case 2:
        return jf_complex(any_real(), 1);
    case 3:
    case 4:
        return jf_real(any_real());
    default:
        return jf_int(number());
    }
}

/* A register may hold a stale handle or an error value too. */
static inline jf_var any_array(void) {
    if (rarely())
        return ONE_OF(jf_var, JF_ABSENT, {1}, {UINT64_MAX}, {1ULL << 32});
    int choice = below(REGISTERS + 4);
    return choice < REGISTERS    ? registers[choice]
           : choice == REGISTERS ? any_scalar()
                                 : registers[newest];
}

static inline jf_var maybe_array(void) {
    return flag() ? any_array() : JF_ABSENT;
}

static inline int any_count(void) {
    return rarely() ? -1 - below(2) : below(LONGEST_LIST + 1);
}

/* These last until the end of the call. */

static inline const int64_t *any_numbers(void) {
    static int64_t lists[LISTS][JF_MAX_DIMS];
    static unsigned next;
    int64_t *list = lists[next++ % LISTS];
    for (int k = 0; k < LONGEST_LIST; k++)
        list[k] = number();
    return rarely() ? NULL : list;
}

static inline jf_var *any_arrays(void) {
    static jf_var lists[LISTS][LONGEST_LIST];
    static unsigned next;
    jf_var *list = lists[next++ % LISTS];
    for (int k = 0; k < LONGEST_LIST; k++)
        list[k] = any_array();
    return rarely() ? NULL : list;
}

static inline const int64_t *any_axes(void) {
    static int64_t lists[LISTS][LONGEST_LIST];
    static unsigned next;
    int64_t *list = lists[next++ % LISTS];
    for (int k = 0; k < LONGEST_LIST; k++)
        list[k] = any_axis();
    return rarely() ? NULL : list;
}

#define ANY_SHAPE any_count(), any_numbers()
#define ANY_AXES (flag() ? any_count() : -1), any_axes()
#define ANY_ARRAYS any_count(), any_arrays()

static inline const jf_subscript *any_subscripts(void) {
    static jf_subscript list[LONGEST_LIST];
    for (int k = 0; k < LONGEST_LIST; k++) {
        list[k] = (jf_subscript){any_member(JF_SUBSCRIPT_ARRAY + 1), number(), JF_NONE, 1, {0}};
        if (list[k].kind == JF_SUBSCRIPT_SLICE) {
            list[k].stop = flag() ? number() : JF_NONE;
            list[k].step = number();
        } else if (list[k].kind == JF_SUBSCRIPT_ARRAY) {
            list[k].array = any_array();
        }
    }
    return rarely() ? NULL : list;
}

static inline const jf_window *any_window(void) {
    static jf_window window;
    if (flag())
        return NULL;
    window.size = rarely() ? (size_t)below(sizeof window) : sizeof window;
    for (int axis = 0; axis < 3; axis++) {
        window.stride[axis] = number();
        window.padding[axis] = number();
        window.dilation[axis] = number();
    }
    return &window;
}

/* Up to 15 characters of an alphabet. */
static inline const char *any_text(const char *alphabet) {
    static char text[16];
    int length = below(sizeof text);
    for (int k = 0; k < length; k++)
        text[k] = alphabet[below((int)strlen(alphabet))];
    text[length] = '\0';
    return rarely() ? NULL : text;
}

static inline const jf_index_map *any_index_map(void) {
    static const char *indexes[LONGEST_LIST + 1];
    static jf_index_map map;
    for (int k = 0; k <= LONGEST_LIST; k++)
        indexes[k] = ONE_OF(const char *, "i0", "i1", "0", "i0 - 1", "i1 * 2", "i0 % 2", "i2",
                            "@e0(i0)", "i0 > i1", "(", NULL);
    map = (jf_index_map){sizeof map, ANY_SHAPE,   any_count(),
                         indexes,    below(2),    indexes + LONGEST_LIST,
                         below(2),   any_arrays()};
    return rarely() ? NULL : &map;
}

static inline jf_random_key any_key(void) {
    return (jf_random_key){1, below(2)};
}

#endif
