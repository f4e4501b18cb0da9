/* einsum's subscripts, read into labels. The letters come first, in the order of ASCII, and then a
 * label for each axis that an ellipsis may stand for, counted from its end. */
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "products/contract.h"

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

enum {
    LETTER_COUNT = sizeof letters - 1,

    /* Choosing their order takes time that grows as the cube of the count. */
    MOST_OPERANDS = 256,
};

/* One operand's subscripts, or the output's. */
typedef struct group {
    labels named;
    int ellipsis; /* how many letters come before it; -1 if there is none */
} group;

typedef struct reading {
    const char *text, *next;
    int unnamed;                  /* the most axes that an ellipsis stands for */
    int uses[LABEL_COUNT];        /* by the operands */
    int64_t extents[LABEL_COUNT]; /* of those that are used */
} reading;

#define FAULT(r, format, ...)                                                                      \
    fail(JF_ERROR_VALUE, "einsum: in '%.200s', " format, (r)->text, __VA_ARGS__)

static jf_status fail_here(const reading *r) {
    return FAULT(r, "character %td is out of place", r->next - r->text + 1);
}

static bool skip(reading *r, const char *word) {
    r->next += strspn(r->next, " ");
    bool found = strncmp(r->next, word, strlen(word)) == 0;
    r->next += found ? strlen(word) : 0;
    return found;
}

/* It stops at a comma, an arrow or the end. */
static jf_status read_group(reading *r, group *read) {
    *read = (group){.ellipsis = -1};
    for (;;) {
        r->next += strspn(r->next, " ");
        if (!*r->next || *r->next == ',' || strncmp(r->next, "->", 2) == 0)
            return JF_OK;
        const char *letter = strchr(letters, *r->next);
        if (letter && read->named.count == JF_MAX_DIMS)
            return FAULT(r, "an array has more than %d subscripts", JF_MAX_DIMS);
        if (letter) {
            add_label(&read->named, (int)(letter - letters));
            r->next++;
        } else if (read->ellipsis < 0 && skip(r, "...")) {
            read->ellipsis = read->named.count;
        } else {
            return fail_here(r);
        }
    }
}

static labels spelled_out(const group *read, int unnamed) {
    labels all = {0};
    for (int k = 0; k <= read->named.count; k++) {
        for (int left = k == read->ellipsis ? unnamed : 0; left; left--)
            add_label(&all, LETTER_COUNT + left - 1);
        if (k < read->named.count)
            add_label(&all, read->named.at[k]);
    }
    return all;
}

/* An extent of 1 broadcasts between operands, but not along a diagonal. */
static jf_status note_extents(reading *r, int index, const array_facts *x, const labels *axes) {
    for (int axis = 0; axis < x->rank; axis++) {
        int label = axes->at[axis];
        bool repeated = memchr(axes->at, label, axis);
        int64_t extent = x->shape[axis], known = r->uses[label]++ ? r->extents[label] : 1;
        for (int other = 0; other < axis; other++)
            known = axes->at[other] == label ? x->shape[other] : known;
        if (extent != known && (repeated || (extent != 1 && known != 1)))
            return FAULT(r, "'%.*s' has extent %lld, but %lld in axis %d of operand %d, %s",
                         label < LETTER_COUNT ? 1 : 3,
                         label < LETTER_COUNT ? &letters[label] : "...", (long long)known,
                         (long long)extent, axis, index, describe_facts(x).text);
        if (!repeated)
            r->extents[label] = extent == 1 ? known : extent;
    }
    return JF_OK;
}

static jf_status read_operand(reading *r, int index, term *t) {
    group read;
    array_facts x;
    TRY(facts_of(t->array, &x));
    TRY(read_group(r, &read));
    int unnamed = x.rank - read.named.count;
    if (unnamed < 0 || (unnamed && read.ellipsis < 0))
        return FAULT(r, "operand %d, %s, has %d axes but %d subscripts", index,
                     describe_facts(&x).text, x.rank, read.named.count);
    r->unnamed = (int)greater(r->unnamed, unnamed);
    t->axes = spelled_out(&read, unnamed);
    return note_extents(r, index, &x, &t->axes);
}

/* With no arrow, it is the ellipsis and then the letters that occur once. */
static jf_status read_output(reading *r, labels *output) {
    group read = {.ellipsis = 0};
    if (skip(r, "->"))
        TRY(read_group(r, &read));
    else
        for (int label = 0; label < LETTER_COUNT; label++)
            if (r->uses[label] == 1)
                add_label(&read.named, label);
    if (*r->next)
        return fail_here(r);
    if (r->unnamed && read.ellipsis < 0)
        return FAULT(r, "the output needs an ellipsis for %d more axes", r->unnamed);
    for (int k = 0; k < read.named.count; k++) {
        int label = read.named.at[k];
        if (!r->uses[label])
            return FAULT(r, "the output's '%c' is in no operand", letters[label]);
        if (memchr(read.named.at, label, k))
            return FAULT(r, "the output has '%c' twice", letters[label]);
    }
    *output = spelled_out(&read, r->unnamed);
    return JF_OK;
}

static jf_status read_subscripts(const char *text, int count, term *terms, labels *output) {
    reading r = {.text = text, .next = text};
    int64_t listed = 1;
    for (const char *at = text; *at && *at != '>'; at++)
        listed += *at == ',';
    if (listed != count)
        return FAULT(&r, "the subscripts are for %lld operands, not %d", (long long)listed, count);
    for (int k = 0; k < count; k++) {
        if (k && !skip(&r, ","))
            return fail_here(&r);
        TRY(read_operand(&r, k, &terms[k]));
    }
    return read_output(&r, output);
}

static jf_var einsum(const char *subscripts, int count, const jf_var *operands) {
    if (!subscripts)
        return REFUSAL(JF_ERROR_VALUE, "einsum: the subscripts are NULL");
    if (count < 1 || count > MOST_OPERANDS)
        return REFUSAL(JF_ERROR_VALUE, "einsum: takes 1 to %d operands, not %d", MOST_OPERANDS,
                       count);
    jf_dtype dtype;
    CHECK_OR_REFUSE(jf_result_type(count, operands, &dtype));
    term *terms = malloc(count * sizeof *terms);
    if (!terms) {
        fail_memory();
        return failure();
    }
    for (int k = 0; k < count; k++)
        terms[k].array = operands[k];
    labels output;
    jf_var result = read_subscripts(subscripts, count, terms, &output) == JF_OK
                        ? contract(count, terms, &output, dtype)
                        : failure();
    free(terms);
    return result;
}

jf_var jf_einsum(const char *subscripts, int count, const jf_var *operands) {
    const composition composed = compose_begin("einsum", count, operands);
    return compose_end(&composed,
                       composed.open ? einsum(subscripts, count, operands) : composed.refusal);
}
