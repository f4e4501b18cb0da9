/* The integer grammar through its own header. The C compiler is the oracle for values. */
#include "check.h"
#include "jfpp_expression.h"

/* The cases leave parentheses out on purpose. */
#pragma GCC diagnostic ignored "-Wparentheses"

typedef struct outcome {
    jfpp_expression tree;
    int64_t values[64], value;
    const char *text, *fault;
    size_t offset;
    char resolved[16]; /* the first letter of each name asked for */
} outcome;

/* A name is worth its length, and a read its indexes taken as decimal digits. */
static bool resolve(void *context, const jfpp_node *node, int64_t *value) {
    outcome *run = context;
    strncat(run->resolved, run->text + node->offset, 1);
    *value = node->kind == JFPP_NAME ? node->length : 0;
    for (int32_t at = node->operands[0]; at != JFPP_NO_NODE; at = run->tree.nodes[at].next_index)
        *value = *value * 10 + run->values[at];
    return run->text[node->offset] != '_';
}

static outcome evaluate(const char *text) {
    outcome run = {.text = text};
    jfpp_fault fault;
    if (jfpp_expression_parse(&run.tree, text, strlen(text), &fault) &&
        jfpp_expression_evaluate(&run.tree, resolve, &run, run.values, &fault)) {
        run.value = run.values[run.tree.count - 1];
    } else {
        run.fault = fault.message ? fault.message : "no message";
        run.offset = fault.offset;
    }
    jfpp_expression_free(&run.tree);
    return run;
}

static void check_value(int line, const char *text, int64_t want) {
    outcome run = evaluate(text);
    check_that(!run.fault && run.value == want, __FILE__, line, text);
}

static void check_fault(int line, const char *text, const char *want, size_t offset) {
    outcome run = evaluate(text);
    check_contains(__FILE__, line, run.fault, want);
    check_that(run.offset == offset, __FILE__, line, "the offset");
}

#define GIVES(text, want) check_value(__LINE__, text, want)
#define AS_IN_C(expression) GIVES(#expression, (int)(expression))
#define FAULTS(text, want, offset) check_fault(__LINE__, text, want, offset)

static void precedence(void) {
    AS_IN_C(7 - 2 - 1);
    AS_IN_C(2 + 3 * 4 % 5);
    AS_IN_C(64 / 4 / 2 * 3);
    AS_IN_C(1 << 2 + 1 >> 1);
    AS_IN_C(1 << 3 > 7);
    AS_IN_C(3 > 2 == 4 >= 5);
    AS_IN_C(3 <= 3 != 4 < 4);
    AS_IN_C(6 & 2 == 2);
    AS_IN_C(1 | 6 ^ 3 & 5);
    AS_IN_C(4 | 1 && 2);
    AS_IN_C(1 || 0 && 0);
    AS_IN_C(0 || 0 ? 5 : 6 + 1);
    AS_IN_C(1 ? 2 : 0 ? 3 : 4);
    AS_IN_C(1 ? 0 ? 5 : 6 : 7);
    AS_IN_C((0 ? 1 : 0) ? 8 : 9);
    AS_IN_C(-~5 * !0 + +2 - -3);
    AS_IN_C((2 + 3) * (4 - 9));
}

static void arithmetic(void) {
    AS_IN_C(-7 / 2);
    AS_IN_C(-7 % 2);
    AS_IN_C(7 % -2);
    AS_IN_C(-8 >> 1);
    AS_IN_C(0xfF + 0X10);
    GIVES("4294967296 * 1024", INT64_C(1) << 42);
    GIVES("0b101 + 0B1 + 0", 6);
    GIVES("9223372036854775807", INT64_MAX);
    GIVES("-9223372036854775808", INT64_MIN);
    GIVES("-9223372036854775808 % -1", 0);
    GIVES("0xffffffffffffffff", -1);
    GIVES("1 << 63", INT64_MIN);
    FAULTS("1 + 4 / 0", "division by zero", 6);
    FAULTS("4%0", "division by zero", 1);
    FAULTS("9223372036854775807+1", "does not fit", 19);
    FAULTS("-9223372036854775808-1", "does not fit", 20);
    FAULTS("-9223372036854775808/-1", "does not fit", 20);
    FAULTS("-(1<<63)", "does not fit", 0);
    FAULTS("4294967296*4294967296", "does not fit", 10);
    FAULTS("1<<64", "shift count", 1);
    FAULTS("1>>-1", "shift count", 1);
}

static void short_circuits(void) {
    CHECK_TEXT(evaluate("0 && a + b || c").resolved, "c");
    CHECK_TEXT(evaluate("a || b && c").resolved, "a");
    CHECK_TEXT(evaluate("a && b && !c && d").resolved, "abc");
    CHECK_TEXT(evaluate("(a ? b + c : d) + (!e ? f : @g(h))").resolved, "abcehg");
    GIVES("0 ? 1/0 : 1 ? 5 : 1/0", 5);
    GIVES("7 || 1/0", 1);
}

static void refusals(void) {
    FAULTS("", "expected a number", 0);
    FAULTS("1 +", "expected a number", 3);
    FAULTS("(1", "expected ')'", 2);
    FAULTS("1 ? 2", "expected ':'", 5);
    FAULTS("a = 1", "expected an operator", 2);
    FAULTS("a += 1", "expected a number", 3);
    FAULTS("a++", "no ++ or --", 1);
    FAULTS("--a", "no ++ or --", 0);
    FAULTS("f(1)", "expected an operator", 1);
    FAULTS("(int)1", "expected an operator", 5);
    FAULTS("1, 2", "expected an operator", 1);
    FAULTS("1.5", "expected an operator", 1);
    FAULTS("017", "octal", 0);
    FAULTS("0x", "not an integer", 0);
    FAULTS("0b2", "not an integer", 0);
    FAULTS("1u", "not an integer", 0);
    FAULTS("9223372036854775808", "does not fit", 0);
    FAULTS("0x10000000000000000", "does not fit", 0);
    FAULTS("@e0", "expected a name and '('", 3);
    FAULTS("@e0(1 2)", "expected ','", 6);
    FAULTS("@e0(1,)", "expected a number", 6);
    FAULTS("1 + _refused", "no message", 4);
}

static void reads(void) {
    GIVES("@e0(i0, 1 + 2, @e1(4)) + xshape0", 234 + 7);
    GIVES("@e0()", 0);
    GIVES("@e0(0 && 1, 1 ? 2 : 3, 1 || 0)", 21);
}

static void tree_is_in_post_order(void) {
    const char *text = "i0*2+@e1(a,b) and more";
    const jfpp_operator kinds[] = {JFPP_NAME, JFPP_NUMBER, JFPP_MULTIPLY, JFPP_NAME,
                                   JFPP_NAME, JFPP_READ,   JFPP_ADD};
    const int32_t parents[] = {2, 2, 6, 5, 5, 6, JFPP_NO_NODE};
    jfpp_expression tree = {0};
    jfpp_fault fault;
    CHECK(jfpp_expression_parse(&tree, text, 13, &fault) && tree.count == 7);
    if (tree.count == 7) {
        for (size_t i = 0; i < tree.count; i++)
            CHECK(tree.nodes[i].kind == kinds[i] && tree.nodes[i].parent == parents[i]);
        const jfpp_node *read = &tree.nodes[5];
        CHECK(read->offset == 6 && read->length == 2 && read->value == 2);
        CHECK(read->operands[0] == 3 && tree.nodes[3].next_index == 4);
        CHECK(tree.nodes[6].operands[0] == 2 && tree.nodes[6].operands[1] == 5);
    }
    jfpp_expression_free(&tree);
}

int main(void) {
    RUN(precedence);
    RUN(arithmetic);
    RUN(short_circuits);
    RUN(refusals);
    RUN(reads);
    RUN(tree_is_in_post_order);
    return finish();
}
