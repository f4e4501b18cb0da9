/* Reads and writes the header of a safetensors file, in memory. The JSON has a fixed form, so the
 * parser does not recurse. It runs twice: to check and count, and then to fill lists of that size.
 */
#include "exchange/safetensors_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "exchange/files.h"
#include "format.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format's numbers are used in place");

enum {
    LENGTH_SIZE = sizeof(uint64_t),
    LONGEST_HEADER = 100000000, /* the format's limit */
    HEADER_ALIGNMENT = 64,
};

static const char metadata_key[] = "__metadata__";

static const char *const type_names[DTYPE_COUNT] = {
    [JF_BOOL] = "BOOL",     [JF_INT8] = "I8",      [JF_INT16] = "I16",   [JF_INT32] = "I32",
    [JF_INT64] = "I64",     [JF_UINT8] = "U8",     [JF_UINT16] = "U16",  [JF_UINT32] = "U32",
    [JF_UINT64] = "U64",    [JF_FLOAT32] = "F32",  [JF_FLOAT64] = "F64", [JF_FLOAT16] = "F16",
    [JF_BFLOAT16] = "BF16", [JF_COMPLEX64] = "C64"};

#define NAME_FORMAT "'%.200s'"

/* ---- Text ---- */

static int encode_utf8(uint32_t code, char *to) {
    int length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (int k = length - 1; k > 0; k--, code >>= 6)
        to[k] = (char)(0x80 | (code & 0x3f));
    to[0] = (char)(length == 1 ? code : 0xff00 >> length | code);
    return length;
}

static bool is_surrogate(uint32_t code) {
    return code >> 11 == 0xd800 >> 11;
}

/* A character is valid if it is what its code would be encoded as. */
static bool is_utf8(const char *text) {
    while (*text) {
        const uint32_t first = (unsigned char)*text;
        int length = first < 0xc0 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
        uint32_t code = first & (length == 1 ? 0x7f : 0x7f >> length);
        for (int k = 1; k < length && text[k - 1]; k++)
            code = code << 6 | (text[k] & 0x3f);
        char again[4];
        if (code > 0x10ffff || is_surrogate(code) || encode_utf8(code, again) != length ||
            strncmp(text, again, length) != 0)
            return false;
        text += length;
    }
    return true;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sets `*repeated` to a name that two of the items start with, or to NULL. */
static jf_status find_repeat(const void *items, int count, size_t size, const char **repeated) {
    const char **names = malloc((count + (size_t)1) * sizeof *names);
    *repeated = NULL;
    if (!names)
        return fail_memory();
    for (int k = 0; k < count; k++)
        names[k] = *(const char *const *)((const char *)items + k * size);
    qsort(names, count, sizeof *names, compare_names);
    for (int k = 1; k < count && !*repeated; k++)
        *repeated = strcmp(names[k - 1], names[k]) == 0 ? names[k] : NULL;
    free(names);
    return JF_OK;
}

static jf_status find_repeated_name(const safetensors_header *header, const char **repeated) {
    TRY(find_repeat(header->tensors, header->count, sizeof *header->tensors, repeated));
    return *repeated ? JF_OK
                     : find_repeat(header->keys, header->metadata_count, sizeof(char *), repeated);
}

/* ---- Reading ---- */

typedef struct reader {
    const char *path;
    const char *start, *at, *end;
    char *text; /* where the next string goes. None is longer than it is in the file */
    bool has_metadata;
    int count, metadata_count, extent_count;

    /* NULL in the first pass. */
    stored_tensor *tensors;
    const char **keys, **values;
    int64_t *extents;
} reader;

#define REJECT(path, format, ...)                                                                  \
    fail(JF_ERROR_VALUE, "load_safetensors: " PATH_FORMAT " " format, path, ##__VA_ARGS__)

static jf_status reject_syntax(const reader *r, const char *expected) {
    return REJECT(r->path, "has a damaged header: expected %s at byte %td", expected,
                  r->at - r->start);
}

static bool is_among(const reader *r, const char *characters) {
    return r->at < r->end && *r->at && strchr(characters, *r->at);
}

static bool take_here(reader *r, const char *token) {
    size_t length = strlen(token);
    bool found = (size_t)(r->end - r->at) >= length && memcmp(r->at, token, length) == 0;
    r->at += found ? length : 0;
    return found;
}

static void skip_blanks(reader *r) {
    while (is_among(r, " \t\r\n"))
        r->at++;
}

static bool take(reader *r, const char *token) {
    skip_blanks(r);
    return take_here(r, token);
}

static bool take_code_unit(reader *r, uint32_t *unit) {
    char digits[5] = "";
    bool escaped = take_here(r, "\\u");
    for (int k = 0; escaped && k < 4 && is_among(r, "0123456789abcdefABCDEF"); k++)
        digits[k] = *r->at++;
    *unit = strtoul(digits, NULL, 16);
    return digits[3];
}

static bool take_escape(reader *r, uint32_t *code) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    for (int k = 0; letters[k]; k++) {
        *code = (unsigned char)meanings[k];
        if (take_here(r, (char[]){'\\', letters[k], '\0'}))
            return true;
    }
    uint32_t low;
    if (!take_code_unit(r, code))
        return false;
    if (!is_surrogate(*code))
        return true;
    if (*code >= 0xdc00 || !take_code_unit(r, &low) || !is_surrogate(low) || low < 0xdc00)
        return false;
    *code = 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
    return true;
}

static jf_status read_string(reader *r, const char **string) {
    *string = r->text;
    if (!take(r, "\""))
        return reject_syntax(r, "a string");
    while (!take_here(r, "\"")) {
        uint32_t code;
        if (r->at == r->end || (unsigned char)*r->at < ' ')
            return reject_syntax(r, "the end of a string");
        if (*r->at != '\\')
            *r->text++ = *r->at++;
        else if (!take_escape(r, &code))
            return reject_syntax(r, "a valid escape");
        else if (code)
            r->text += encode_utf8(code, r->text);
        else
            return REJECT(r->path, "has a null character in a name or in its metadata");
    }
    *r->text++ = '\0';
    return is_utf8(*string) ? JF_OK : reject_syntax(r, "UTF-8 in the string that ends");
}

/* A number too large for anything is read as INT64_MAX. */
static jf_status read_number(reader *r, int64_t *number) {
    *number = 0;
    if (take(r, "0"))
        return JF_OK;
    if (!is_among(r, "123456789"))
        return reject_syntax(r, "a whole number");
    for (; is_among(r, "0123456789"); r->at++)
        *number = *number < INT64_MAX / 10 ? *number * 10 + (*r->at - '0') : INT64_MAX;
    return JF_OK;
}

static jf_status read_numbers(reader *r, int64_t numbers[JF_MAX_DIMS], int *count) {
    if (!take(r, "["))
        return reject_syntax(r, "'['");
    for (*count = 0; !take(r, "]"); ++*count) {
        if (*count && !take(r, ","))
            return reject_syntax(r, "',' or ']'");
        if (*count == JF_MAX_DIMS)
            return REJECT(r->path, "has a tensor with more than %d axes", JF_MAX_DIMS);
        TRY(read_number(r, &numbers[*count]));
    }
    return JF_OK;
}

typedef jf_status value_reader(reader *r, const char *key, void *context);

static jf_status read_object(reader *r, value_reader *read_value, void *context) {
    if (!take(r, "{"))
        return reject_syntax(r, "'{'");
    for (bool first = true; !take(r, "}"); first = false) {
        const char *key;
        if (!first && !take(r, ","))
            return reject_syntax(r, "',' or '}'");
        TRY(read_string(r, &key));
        if (!take(r, ":"))
            return reject_syntax(r, "':'");
        TRY(read_value(r, key, context));
    }
    return JF_OK;
}

/* A tensor as the file describes it. A count is -1 until its list is read. */
typedef struct entry {
    const char *name, *type;
    int rank, offset_count;
    int64_t shape[JF_MAX_DIMS], offsets[JF_MAX_DIMS];
} entry;

static jf_status read_field(reader *r, const char *key, void *context) {
    entry *e = context;
    if (strcmp(key, "dtype") == 0 && !e->type)
        return read_string(r, &e->type);
    if (strcmp(key, "shape") == 0 && e->rank < 0)
        return read_numbers(r, e->shape, &e->rank);
    if (strcmp(key, "data_offsets") == 0 && e->offset_count < 0)
        return read_numbers(r, e->offsets, &e->offset_count);
    return REJECT(r->path,
                  "has a damaged header: the key " NAME_FORMAT " of " NAME_FORMAT
                  " is unknown or repeated",
                  key, e->name);
}

static jf_status check_entry(const reader *r, const entry *e, stored_tensor *tensor) {
    if (!e->type || e->rank < 0 || e->offset_count != 2)
        return REJECT(r->path, "has a damaged header: " NAME_FORMAT " needs %s", e->name,
                      !e->type      ? "a dtype"
                      : e->rank < 0 ? "a shape"
                                    : "two data_offsets");
    jf_dtype dtype = 0;
    while (dtype_is_valid(dtype) && (!type_names[dtype] || strcmp(e->type, type_names[dtype]) != 0))
        dtype++;
    if (!dtype_is_valid(dtype))
        return REJECT(r->path,
                      "holds " NAME_FORMAT " in the dtype " NAME_FORMAT ", which jitfuse lacks",
                      e->name, e->type);
    if (check_shape("load_safetensors", dtype, e->rank, e->shape) != JF_OK)
        return REJECT(r->path, "claims the shape %s for " NAME_FORMAT ", which is too large",
                      describe_shape(e->rank, e->shape).text, e->name);
    int64_t bytes = shape_size(e->rank, e->shape) * dtypes[dtype].size;
    if (e->offsets[1] - e->offsets[0] != bytes)
        return REJECT(r->path,
                      "has a damaged header: " NAME_FORMAT ", %s %s, takes %" PRId64
                      " bytes, but its offsets are %" PRId64 " and %" PRId64,
                      e->name, dtypes[dtype].name, describe_shape(e->rank, e->shape).text, bytes,
                      e->offsets[0], e->offsets[1]);
    *tensor = (stored_tensor){e->name, dtype, e->rank, NULL, e->offsets[0], bytes};
    return JF_OK;
}

static jf_status read_metadatum(reader *r, const char *key, void *context) {
    (void)context;
    const char *value;
    TRY(read_string(r, &value));
    if (r->keys) {
        r->keys[r->metadata_count] = key;
        r->values[r->metadata_count] = value;
    }
    r->metadata_count++;
    return JF_OK;
}

static jf_status read_member(reader *r, const char *key, void *context) {
    (void)context;
    if (strcmp(key, metadata_key) == 0) {
        if (r->has_metadata)
            return REJECT(r->path, "has a damaged header: the name '%s' is repeated", key);
        r->has_metadata = true;
        return take(r, "null") ? JF_OK : read_object(r, read_metadatum, NULL);
    }
    entry e = {.name = key, .rank = -1, .offset_count = -1};
    stored_tensor tensor = {0};
    TRY(read_object(r, read_field, &e));
    TRY(check_entry(r, &e, &tensor));
    if (r->tensors) {
        tensor.shape = memcpy(r->extents + r->extent_count, e.shape, tensor.rank * sizeof(int64_t));
        r->tensors[r->count] = tensor;
    }
    r->count++;
    r->extent_count += tensor.rank;
    return JF_OK;
}

static jf_status read_header(reader *r) {
    TRY(read_object(r, read_member, NULL));
    skip_blanks(r);
    return r->at == r->end ? JF_OK : reject_syntax(r, "only padding");
}

/* An empty tensor comes before the one that starts where it lies. */
static int compare_places(const void *a, const void *b) {
    const stored_tensor *s = a, *t = b;
    return s->offset != t->offset ? (s->offset > t->offset) - (s->offset < t->offset)
                                  : (s->bytes > t->bytes) - (s->bytes < t->bytes);
}

static jf_status check_places(const char *path, const stored_tensor *sorted, int count,
                              size_t room) {
    size_t end = 0;
    for (const stored_tensor *t = sorted; t < sorted + count; end += t++->bytes) {
        if (t->offset < end)
            return REJECT(path, "is damaged: " NAME_FORMAT " overlaps " NAME_FORMAT, t->name,
                          t[-1].name);
        if (t->offset > end)
            return REJECT(path, "is damaged: %zu bytes before " NAME_FORMAT " belong to no tensor",
                          t->offset - end, t->name);
        if (t->bytes > room - end)
            return REJECT(path, "is truncated: " NAME_FORMAT " takes %zu bytes, but %zu are left",
                          t->name, t->bytes, room - end);
    }
    return end == room
               ? JF_OK
               : REJECT(path, "is damaged: its last %zu bytes belong to no tensor", room - end);
}

static jf_status check_header(const char *path, const safetensors_header *header, size_t room) {
    const char *repeated;
    TRY(find_repeated_name(header, &repeated));
    if (repeated)
        return REJECT(path, "has a damaged header: the name " NAME_FORMAT " is repeated", repeated);
    stored_tensor *sorted = malloc((header->count + (size_t)1) * sizeof *sorted);
    if (!sorted)
        return fail_memory();
    memcpy(sorted, header->tensors, header->count * sizeof *sorted);
    qsort(sorted, header->count, sizeof *sorted, compare_places);
    jf_status status = check_places(path, sorted, header->count, room);
    free(sorted);
    return status;
}

/* What a file is, if it starts as one that is often mistaken for this format; or NULL. */
static const char *foreign_kind(const char *start, size_t size) {
    static const struct {
        const char *magic, *kind;
    } known[] = {{"PK\3\4", "a zip archive, such as a PyTorch checkpoint or .npz"},
                 {"\x93NUMPY", "a .npy file"},
                 {"\x89HDF", "an HDF5 file"},
                 {"GGUF", "a GGUF file"},
                 {"version h", "a Git LFS pointer"},
                 {"\x80\2", "a pickle"},
                 {"\x80\3", "a pickle"},
                 {"\x80\4", "a pickle"},
                 {"\x80\5", "a pickle"}};
    for (size_t k = 0; k < sizeof known / sizeof *known; k++)
        if (size >= strlen(known[k].magic) &&
            !memcmp(start, known[k].magic, strlen(known[k].magic)))
            return known[k].kind;
    for (size_t k = 0; k < size; k++)
        if ((start[k] < ' ' || start[k] > '~') && (!start[k] || !strchr("\t\r\n", start[k])))
            return NULL;
    return "text";
}

jf_status safetensors_measure(const char *path, const char *start, size_t file_size, size_t *size) {
    const size_t seen = lesser((int64_t)file_size, SAFETENSORS_PREFIX);
    uint64_t length = 0;
    *size = 0;
    if (!file_size)
        return REJECT(path, "is empty");
    memcpy(&length, start, lesser((int64_t)seen, LENGTH_SIZE));

    /* A valid length may look like the start of a pickle. */
    const char *kind = foreign_kind(start, seen);
    if (kind && length > LONGEST_HEADER)
        return REJECT(path, "is %s, not a safetensors file", kind);
    if (length > LONGEST_HEADER)
        return REJECT(path,
                      "is not a safetensors file: it claims a header of %" PRIu64
                      " bytes, and the limit is %d",
                      length, LONGEST_HEADER);
    if (LENGTH_SIZE + length > file_size)
        return REJECT(path, "is truncated: it ends within its header, after %zu bytes", file_size);
    *size = LENGTH_SIZE + length;
    return JF_OK;
}

jf_status safetensors_parse(const char *path, const char *start, size_t file_size, arena *memory,
                            safetensors_header *header) {
    size_t size;
    TRY(safetensors_measure(path, start, file_size, &size));
    reader r = {.path = path, .start = start, .at = start + LENGTH_SIZE, .end = start + size};
    if (!(r.text = arena_take(memory, size + 1, 1)))
        return error_status();
    reader counted = r;
    TRY(read_header(&counted));
    r.tensors = arena_take(memory, counted.count + 1, sizeof *r.tensors);
    r.keys = arena_take(memory, counted.metadata_count + 1, sizeof *r.keys);
    r.values = arena_take(memory, counted.metadata_count + 1, sizeof *r.values);
    r.extents = arena_take(memory, counted.extent_count + 1, sizeof *r.extents);
    if (!r.tensors || !r.keys || !r.values || !r.extents)
        return error_status();
    TRY(read_header(&r));
    *header = (safetensors_header){r.count, r.metadata_count, r.tensors, r.keys, r.values, size};
    return check_header(path, header, file_size - size);
}

/* ---- Writing ---- */

static jf_status check_text(const char *text, const char *what, int number) {
    if (text && is_utf8(text))
        return JF_OK;
    return fail(JF_ERROR_VALUE, "save_safetensors: %s %d is %s", what, number,
                text ? "not UTF-8" : "NULL");
}

static jf_status check_writable_header(const safetensors_header *header) {
    for (int k = 0; k < header->count; k++) {
        const stored_tensor *t = &header->tensors[k];
        TRY(check_text(t->name, "name", k));
        if (strcmp(t->name, metadata_key) == 0)
            return fail(JF_ERROR_VALUE, "save_safetensors: the name '%s' is reserved", t->name);
        if (!type_names[t->dtype])
            return fail(JF_ERROR_TYPE,
                        "save_safetensors: " NAME_FORMAT " is %s, which the format lacks", t->name,
                        dtypes[t->dtype].name);
    }
    for (int k = 0; k < header->metadata_count; k++) {
        TRY(check_text(header->keys[k], "metadata key", k));
        TRY(check_text(header->values[k], "metadata value", k));
    }
    const char *repeated;
    TRY(find_repeated_name(header, &repeated));
    if (repeated)
        return fail(JF_ERROR_VALUE, "save_safetensors: the name " NAME_FORMAT " is repeated",
                    repeated);
    return JF_OK;
}

/* The format allows no padding, so wider elements go first. */
static void place_tensors(safetensors_header *header) {
    size_t end = 0;
    for (int width = sizeof(int64_t); width; width /= 2)
        for (stored_tensor *t = header->tensors; t < header->tensors + header->count; t++)
            if (dtypes[t->dtype].size == width) {
                t->offset = end;
                t->bytes = shape_size(t->rank, t->shape) * width;
                end += t->bytes;
            }
}

static void print_string(FILE *out, const char *before, const char *text) {
    fprintf(out, "%s\"", before);
    for (; *text; text++)
        if (*text == '"' || *text == '\\')
            fprintf(out, "\\%c", *text);
        else if ((unsigned char)*text < ' ')
            fprintf(out, "\\u%04x", *text);
        else
            fputc(*text, out);
    fputc('"', out);
}

static void print_header(FILE *out, const safetensors_header *header) {
    fprintf(out, "%*s{", LENGTH_SIZE, "");
    if (header->metadata_count)
        fprintf(out, "\"%s\":", metadata_key);
    for (int k = 0; k < header->metadata_count; k++) {
        print_string(out, k ? "," : "{", header->keys[k]);
        print_string(out, ":", header->values[k]);
    }
    if (header->metadata_count)
        fputc('}', out);
    for (int k = 0; k < header->count; k++) {
        const stored_tensor *t = &header->tensors[k];
        print_string(out, k || header->metadata_count ? "," : "", t->name);
        fprintf(out, ":{\"dtype\":\"%s\",\"shape\":[", type_names[t->dtype]);
        for (int axis = 0; axis < t->rank; axis++)
            fprintf(out, "%s%" PRId64, axis ? "," : "", t->shape[axis]);
        fprintf(out, "],\"data_offsets\":[%zu,%zu]}", t->offset, t->offset + t->bytes);
    }
    fputc('}', out);
    fflush(out); /* which brings the header's size up to date */
    long size = (long)header->size;
    fprintf(out, "%*s", (int)(round_up(size, HEADER_ALIGNMENT) - size), "");
}

jf_status safetensors_format(safetensors_header *header, char **text) {
    *text = NULL;
    TRY(check_writable_header(header));
    place_tensors(header);
    FILE *out = open_text(text, &header->size);
    if (!out)
        return fail_memory();
    print_header(out, header);
    if (!close_text(out, text))
        return fail_memory();
    const uint64_t length = header->size - LENGTH_SIZE;
    if (length > LONGEST_HEADER)
        return fail(JF_ERROR_VALUE,
                    "save_safetensors: the header takes %" PRIu64 " bytes, and the limit is %d",
                    length, LONGEST_HEADER);
    memcpy(*text, &length, LENGTH_SIZE);
    return JF_OK;
}
