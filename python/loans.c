/* The release callback for memory that Python lends through jf_borrow.
 *
 * The callback may run on any thread, and after the interpreter has ended, so it cannot be Python
 * code. It only adds the loan to a list, which _loans.py empties. */
#include <jitfuse.h>

#include <stdatomic.h>

typedef struct loan {
    struct loan *next;
} loan;

JF_API void jf_python_return_loan(void *context);
JF_API loan *jf_python_take_loans(void);

static _Atomic(loan *) returned;

void jf_python_return_loan(void *context) {
    loan *entry = context;
    loan *head = atomic_load(&returned);
    do
        entry->next = head;
    while (!atomic_compare_exchange_weak(&returned, &head, entry));
}

loan *jf_python_take_loans(void) {
    return atomic_exchange(&returned, NULL);
}
