/* Reads and writes the header of a .npy file, in memory. */
#include "exchange/npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "array/var.h"
#include "base/error.h"
#include "base/numbers.h"
#include "exchange/files.h"

static const char magic[] = "\x93NUMPY";

enum {
    MAGIC_SIZE = sizeof magic - 1,
    OWN_ORDER = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>',
    HEADER_ALIGNMENT = 64,

    /* NumPy leaves room for the extent that a file can grow along to reach this many digits. */
    GROWTH_DIGITS = 21,
};

typedef struct reader {
    const char *path;
    const char *start, *at, *end;
} reader;

/* A quoted string, without its quotes. */
typedef struct word {
    char text[32];
} word;

#define REJECT(r, format, ...)                                                                     \
    fail(JF_ERROR_VALUE, "load: " PATH_FORMAT " " format, (r)->path, ##__VA_ARGS__)

static jf_status reject_syntax(const reader *r, const char *expected) {
    return REJECT(r, "has a damaged header: expected %s at byte %td", expected, r->at - r->start);
}

static bool starts_with(const reader *r, const char *text) {
    size_t length = strlen(text);
    return (size_t)(r->end - r->at) >= length && memcmp(r->at, text, length) == 0;
}

static bool is_among(const reader *r, const char *characters) {
    return r->at < r->end && *r->at && strchr(characters, *r->at);
}

static void skip_blanks(reader *r) {
    while (is_among(r, " \t\r\n"))
        r->at++;
}

static bool take(reader *r, const char *token) {
    skip_blanks(r);
    bool found = starts_with(r, token);
    r->at += found ? strlen(token) : 0;
    return found;
}

/* Python 2 could put a u before a string, and an L after an integer. */

static bool take_word(reader *r, word *found) {
    take(r, "u");
    if (!is_among(r, "'\""))
        return false;
    char quote = *r->at++;
    *found = (word){0};
    for (size_t k = 0; r->at < r->end && k < sizeof found->text; k++, r->at++) {
        if (*r->at == quote || *r->at < ' ' || *r->at > '~')
            return *r->at++ == quote;
        found->text[k] = *r->at;
    }
    return false;
}

static bool take_extent(reader *r, int64_t *extent) {
    skip_blanks(r);
    const char *first = r->at;
    for (*extent = 0; is_among(r, "0123456789"); r->at++)
        *extent = *extent < INT64_MAX / 10 ? *extent * 10 + (*r->at - '0') : INT64_MAX;
    if (r->at == first)
        return false;
    take(r, "L");
    return true;
}

static jf_status read_shape(reader *r, npy_header *header) {
    if (!take(r, "("))
        return reject_syntax(r, "a shape");
    for (bool more = true; !take(r, ")"); more = take(r, ",")) {
        int64_t extent;
        if (!more || !take_extent(r, &extent))
            return reject_syntax(r, more ? "an extent" : "',' or ')'");
        if (header->rank == JF_MAX_DIMS)
            return REJECT(r, "has more than %d axes", JF_MAX_DIMS);
        header->shape[header->rank++] = extent;
    }
    return JF_OK;
}

static jf_status read_order(reader *r, npy_header *header) {
    header->fortran_order = take(r, "True");
    return header->fortran_order || take(r, "False") ? JF_OK : reject_syntax(r, "True or False");
}

/* "f4". */
static word type_code(jf_dtype dtype) {
    word code;
    snprintf(code.text, sizeof code.text, "%c%d", dtypes[dtype].kind, dtypes[dtype].size);
    return code;
}

static jf_status read_dtype(reader *r, npy_header *header) {
    word descr;
    if (take(r, "[") || take(r, "("))
        return REJECT(r, "has a structured dtype, which jitfuse lacks");
    if (!take_word(r, &descr))
        return reject_syntax(r, "a dtype");
    char order = descr.text[0];
    const char *code = descr.text + (order && strchr("<>|=", order));
    header->swapped = (order == '<' || order == '>') && order != OWN_ORDER;
    for (header->dtype = 0; dtype_is_valid(header->dtype); header->dtype++)
        if (header->dtype != JF_BFLOAT16 && strcmp(code, type_code(header->dtype).text) == 0)
            return JF_OK;
    const char *what = *code == 'O'                   ? "pickled Python objects"
                       : *code == 'U' || *code == 'S' ? "strings"
                       : *code == 'M' || *code == 'm' ? "dates or times"
                                                      : "elements";
    return REJECT(r, "holds %s of dtype '%s', which jitfuse lacks", what, descr.text);
}

static jf_status read_dict(reader *r, npy_header *header) {
    static const struct {
        const char *key;
        jf_status (*read)(reader *r, npy_header *header);
    } fields[] = {{"descr", read_dtype}, {"fortran_order", read_order}, {"shape", read_shape}};
    enum {
        FIELDS = sizeof fields / sizeof *fields
    };
    bool seen[FIELDS] = {0};
    if (!take(r, "{"))
        return reject_syntax(r, "'{'");
    for (bool more = true; !take(r, "}"); more = take(r, ",")) {
        word key;
        if (!more || !take_word(r, &key) || !take(r, ":"))
            return reject_syntax(r, more ? "a key" : "',' or '}'");
        int k = 0;
        while (k < FIELDS && strcmp(key.text, fields[k].key) != 0)
            k++;
        if (k == FIELDS || seen[k])
            return REJECT(r, "has a damaged header: the key '%s' is %s", key.text,
                          k == FIELDS ? "unknown" : "repeated");
        seen[k] = true;
        TRY(fields[k].read(r, header));
    }
    for (int k = 0; k < FIELDS; k++)
        if (!seen[k])
            return REJECT(r, "has a damaged header: the key '%s' is missing", fields[k].key);
    skip_blanks(r);
    return r->at == r->end ? JF_OK : reject_syntax(r, "only padding");
}

static jf_status reject_foreign(reader *r) {
    if (starts_with(r, "PK\3\4") || starts_with(r, "PK\5\6"))
        return REJECT(r, "is a zip archive such as .npz, not a .npy file");
    if (starts_with(r, "\x80\2") || starts_with(r, "\x80\3") || starts_with(r, "\x80\4") ||
        starts_with(r, "\x80\5"))
        return REJECT(r, "is a pickle, not a .npy file");
    while (is_among(r, "\t\r\n") || (r->at < r->end && *r->at >= ' ' && *r->at <= '~'))
        r->at++;
    if (r->at == r->end)
        return REJECT(r, "is text, not a .npy file");
    return REJECT(r, "is not a .npy file: it does not start with \\x93NUMPY");
}

/* Leaves the reader with the dict and its padding alone. */
static jf_status read_preamble(reader *r, size_t file_size) {
    const unsigned char *bytes = (const unsigned char *)r->start;
    if (file_size == 0)
        return REJECT(r, "is empty");
    if (memcmp(bytes, magic, lesser((int64_t)file_size, MAGIC_SIZE)) != 0)
        return reject_foreign(r);
    if (file_size < MAGIC_SIZE + 6)
        return REJECT(r, "is truncated: it ends within its header, after %zu bytes", file_size);
    int major = bytes[MAGIC_SIZE], minor = bytes[MAGIC_SIZE + 1];
    if (major < 1 || major > 3 || minor)
        return REJECT(r, "is of .npy version %d.%d, not 1.0, 2.0 or 3.0", major, minor);
    size_t first = MAGIC_SIZE + (major == 1 ? 4 : 6), length = 0;
    for (size_t k = first - 1; k >= MAGIC_SIZE + 2; k--)
        length = length << 8 | bytes[k];
    if (first + length > file_size)
        return REJECT(r, "is truncated: it ends within its header, after %zu bytes", file_size);
    if (first + length > NPY_LONGEST_READ)
        return REJECT(r, "has a header of %zu bytes, which only a structured dtype needs", length);
    r->at += first;
    r->end = r->at + length;
    return JF_OK;
}

jf_status npy_parse(const char *path, const char *start, size_t file_size, npy_header *header) {
    reader r = {path, start, start, start + lesser((int64_t)file_size, NPY_LONGEST_READ)};
    *header = (npy_header){0};
    TRY(read_preamble(&r, file_size));
    TRY(read_dict(&r, header));
    description shape = describe_shape(header->rank, header->shape);
    if (check_shape("load", header->dtype, header->rank, header->shape) != JF_OK)
        return REJECT(&r, "claims the shape %s, which is too large for an array", shape.text);
    header->swapped &= dtypes[header->dtype].size > 1;
    header->offset = r.end - start;
    header->bytes = shape_size(header->rank, header->shape) * dtypes[header->dtype].size;
    if (header->bytes > file_size - header->offset)
        return REJECT(&r, "is truncated: %s %s takes %zu bytes, but %zu follow the header",
                      dtypes[header->dtype].name, shape.text, header->bytes,
                      file_size - header->offset);
    return JF_OK;
}

size_t npy_format(const npy_header *header, char text[NPY_LONGEST_WRITTEN]) {
    const int first = MAGIC_SIZE + 4;
    int size = first, room = 0, growing = header->fortran_order ? header->rank - 1 : 0;
    size += sprintf(text + size, "{'descr': '%c%s', 'fortran_order': %s, 'shape': (",
                    dtypes[header->dtype].size == 1 ? '|' : OWN_ORDER,
                    type_code(header->dtype).text, header->fortran_order ? "True" : "False");
    for (int axis = 0; axis < header->rank; axis++) {
        size += sprintf(text + size, "%s", axis ? ", " : "");
        int digits = sprintf(text + size, "%" PRId64, header->shape[axis]);
        size += digits;
        room = axis == growing ? GROWTH_DIGITS - digits : room;
    }
    size += sprintf(text + size, "%s), }", header->rank == 1 ? "," : "");
    int end = (int)round_up(size + room + 2, HEADER_ALIGNMENT), length = end - first;
    memset(text + size, ' ', end - size);
    text[end - 1] = '\n';
    memcpy(mempcpy(text, magic, MAGIC_SIZE), (uint8_t[]){1, 0, length & 0xff, length >> 8}, 4);
    return end;
}
