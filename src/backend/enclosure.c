/* libtcc was written to be a command: it exits on some errors, keeps its parser in globals that an
 * error leaves dangling, and asks for pages that are writable and executable at once.
 *
 * The build renames its calls into libc to the libtcc_ functions here, and marks the bounds of its
 * globals (meson.build, libtcc.ld). After each job we free all that it allocated and zero those
 * globals, so every job meets libtcc as a new process would. That makes it safe to leave it by
 * longjmp from anywhere, which is how exit, a failed assertion and a failed allocation end. */
#include "backend/enclosure.h"

#include "base/error.h"
#include "base/fork.h"

#include <errno.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma GCC visibility push(hidden)

extern char libtcc_globals_start[], libtcc_globals_end[];

/* The header of each of libtcc's allocations. */
typedef struct block {
    alignas(max_align_t) struct block *previous;
    struct block *next;
    size_t size; /* with the header */
    bool mapped;
} block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The job in progress. */
static struct {
    enclosure_job *job;
    jmp_buf escape;
    jf_status status;
    char message[ERROR_MESSAGE_SIZE];
    block *blocks;
    size_t memory, steps; /* used so far */
    uintptr_t stack_top;
    bool relocating;
    char *executable_end;
    size_t input_position, output_capacity;
} current;

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t whole_pages(size_t size) {
    return (size + page_size() - 1) & ~(page_size() - 1);
}

/* ---- Errors ---- */

/* The first error is the cause of any others. */
static void record(jf_status status, const char *message) {
    if (current.status != JF_OK)
        return;
    current.status = status;
    snprintf(current.message, sizeof current.message, "%s", message);
}

static _Noreturn void escape(jf_status status, const char *message) {
    record(status, message);
    longjmp(current.escape, 1);
}

static void on_diagnostic(void *context, const char *message) {
    (void)context;
    /* An undeclared function is taken to return int, so a call to sqrt would give nonsense. A store
     * through a pointer to const would change a kernel's input. */
    const char *warning = strstr(message, "warning: ");
    if (strstr(message, "error: ")) {
        record(JF_ERROR_COMPILE, message);
    } else if (warning &&
               (strstr(warning, "implicit declaration") || strstr(warning, "read-only"))) {
        char error[ERROR_MESSAGE_SIZE];
        snprintf(error, sizeof error, "%.*serror%s", (int)(warning - message), message,
                 strchr(warning, ':'));
        record(JF_ERROR_COMPILE, error);
    }
}

_Noreturn void libtcc_exit(void) {
    escape(JF_ERROR_COMPILE, "libtcc gave up");
}

_Noreturn void libtcc_abort(void) __attribute__((alias("libtcc_exit")));

_Noreturn void libtcc___assert_fail(const char *assertion) {
    char message[256];
    snprintf(message, sizeof message, "an assertion in libtcc failed: %s", assertion);
    escape(JF_ERROR_COMPILE, message);
}

/* ---- Recursion ---- */

/* libtcc recurses and loops with no limit of its own. But its parser reads a token at each level,
 * and its preprocessor pushes a symbol for each macro, so those calls are where we stop it. The
 * stack is counted from the job's start, so that every thread accepts the same sources. */
static void take_step(void) {
    if (current.stack_top - (uintptr_t)__builtin_frame_address(0) > TINY_MAX_STACK)
        escape(JF_ERROR_COMPILE, "its expressions, macros or chains of `else if` nest too deeply");
    if (++current.steps > TINY_MAX_STEPS)
        escape(JF_ERROR_COMPILE, "it is too long once its macros are expanded");
}

void libtcc_own_next(void);
void libtcc_own_skip(int token);
void *libtcc_own_sym_push2(void *stack, int token, int type, int value);

void libtcc_next(void) {
    take_step();
    libtcc_own_next();
}

void libtcc_skip(int token) {
    take_step();
    libtcc_own_skip(token);
}

void *libtcc_sym_push2(void *stack, int token, int type, int value) {
    take_step();
    return libtcc_own_sym_push2(stack, token, type, value);
}

/* ---- Memory ---- */

static void unlink_block(block *header) {
    current.memory -= header->size;
    *(header->previous ? &header->previous->next : &current.blocks) = header->next;
    if (header->next)
        header->next->previous = header->previous;
}

static void free_block(block *header) {
    if (header->mapped)
        munmap(header, header->size);
    else
        free(header);
}

void *libtcc_malloc(size_t size) {
    if (size > PTRDIFF_MAX)
        escape(JF_ERROR_MEMORY, "out of memory");
    size += sizeof(block);
    current.memory += size;
    if (current.job->output_type == TCC_OUTPUT_OBJ && current.memory > TINY_MAX_MEMORY)
        escape(JF_ERROR_COMPILE, "it is too large once its macros are expanded");

    /* Only older versions let the caller supply the memory to relocate into. All of them allocate
     * it in one piece, of more than a page, so any such piece gets a mapping that we could keep. */
    bool mapped = current.relocating && size > page_size();
    block *header =
        mapped ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
               : malloc(size);
    if (!header || header == MAP_FAILED)
        escape(JF_ERROR_MEMORY, "out of memory");
    *header = (block){.next = current.blocks, .size = size, .mapped = mapped};
    if (header->next)
        header->next->previous = header;
    current.blocks = header;
    return header + 1;
}

void libtcc_free(void *memory) {
    if (!memory)
        return;
    block *header = (block *)memory - 1;
    unlink_block(header);
    free_block(header);
}

void *libtcc_calloc(size_t count, size_t size) {
    if (__builtin_mul_overflow(count, size, &size))
        escape(JF_ERROR_MEMORY, "out of memory");
    return memset(libtcc_malloc(size), 0, size);
}

void *libtcc_realloc(void *memory, size_t size) {
    void *moved = libtcc_malloc(size);
    if (memory) {
        size_t held = ((block *)memory - 1)->size - sizeof(block);
        memcpy(moved, memory, held < size ? held : size);
        libtcc_free(memory);
    }
    return moved;
}

/* Only notes where the instructions end. The loader sets the protection. */
int libtcc_mprotect(char *start, size_t size, int protection) {
    if ((protection & PROT_EXEC) && (uintptr_t)(start + size) > (uintptr_t)current.executable_end)
        current.executable_end = start + size;
    return 0;
}

/* ---- Files ---- */

enum {
    /* Never given to the system. */
    FILE_DESCRIPTOR = INT_MAX
};

/* Defining these here is also what lets an archive without -fPIC into a shared library. */
FILE *libtcc_stdout, *libtcc_stderr;
char **libtcc_environ;

int libtcc_open(const char *path) {
    if (strcmp(path, ENCLOSURE_FILE) == 0)
        return FILE_DESCRIPTOR;
    errno = ENOENT;
    return -1;
}

ssize_t libtcc_read(int descriptor, void *buffer, size_t size) {
    const object_code *input = &current.job->input;
    if (descriptor != FILE_DESCRIPTOR || size == 0 || current.input_position >= input->size)
        return 0;
    if (size > input->size - current.input_position)
        size = input->size - current.input_position;
    memcpy(buffer, (const char *)input->bytes + current.input_position, size);
    current.input_position += size;
    return (ssize_t)size;
}

off_t libtcc_lseek(int descriptor, off_t offset, int whence) {
    (void)descriptor;
    size_t origin = whence == SEEK_SET   ? 0
                    : whence == SEEK_CUR ? current.input_position
                                         : current.job->input.size;
    current.input_position = origin + (size_t)offset;
    return (off_t)current.input_position;
}

void *libtcc_fdopen(void) {
    return &current.job->output;
}

size_t libtcc_fwrite(const void *data, size_t size, size_t count, void *stream) {
    object_code *output = &current.job->output;
    size_t length = size * count;
    if (stream != output || length == 0)
        return count;
    if (output->size + length > current.output_capacity) {
        current.output_capacity = 2 * (output->size + length);
        void *grown = realloc(output->bytes, current.output_capacity);
        if (!grown)
            escape(JF_ERROR_MEMORY, "out of memory");
        output->bytes = grown;
    }
    memcpy((char *)output->bytes + output->size, data, length);
    output->size += length;
    return count;
}

int libtcc_fputc(int character, void *stream) {
    unsigned char byte = (unsigned char)character;
    libtcc_fwrite(&byte, 1, 1, stream);
    return byte;
}

int libtcc_close(void) {
    return 0;
}

#define DO_NOTHING(name) int libtcc_##name(void) __attribute__((alias("libtcc_close")))
DO_NOTHING(fclose);
DO_NOTHING(fflush);
DO_NOTHING(unlink);
DO_NOTHING(fputs);
DO_NOTHING(puts);
DO_NOTHING(putchar);
DO_NOTHING(printf);
DO_NOTHING(fprintf);
DO_NOTHING(vfprintf);
DO_NOTHING(__printf_chk);
DO_NOTHING(__fprintf_chk);
DO_NOTHING(__vfprintf_chk);

/* Our lock stands in for its semaphore, which it takes twice on an error in a pragma. */
DO_NOTHING(sem_init);
DO_NOTHING(sem_wait);
DO_NOTHING(sem_post);

#pragma GCC visibility pop

/* ---- Jobs ---- */

bool enclosure_relocate(TCCState *state, loaded_code *code, size_t *executable_size) {
    current.relocating = true;
#if LIBTCC_RELOCATE_TAKES_MEMORY
    int result = tcc_relocate(state, TCC_RELOCATE_AUTO);
#else
    int result = tcc_relocate(state);
#endif
    current.relocating = false;
    if (result < 0 || current.status != JF_OK)
        return false;

    for (block *header = current.blocks; header; header = header->next) {
        size_t end = (uintptr_t)current.executable_end - (uintptr_t)header;
        size_t size = whole_pages(header->size);
        if (!header->mapped || end <= page_size() || end > size)
            continue;
        /* The text is aligned to a page, so the first page holds the header and nothing else. */
        *code = (loaded_code){(char *)header + page_size(), size - page_size()};
        *executable_size = whole_pages(end) - page_size();
        unlink_block(header);
        munmap(header, page_size());
        return true;
    }
    record(JF_ERROR_COMPILE, "the object holds no instructions");
    return false;
}

/* libtcc folds constants in long double and then rounds again, which the x87's 64 bits are too few
 * to make harmless. With 53 bits, a double is rounded once, and a float twice but harmlessly. */
static void fold_in_double_precision(void) {
#if defined(__x86_64__)
    const unsigned short control_word = 0x027f;
    __asm__ volatile("fldcw %0" : : "m"(control_word));
#endif
}

static void attempt(void) {
    if (setjmp(current.escape) != 0)
        return;
    TCCState *state = tcc_new();
    tcc_set_error_func(state, NULL, on_diagnostic);
    tcc_set_options(state, TINY_OPTIONS);
    tcc_set_output_type(state, current.job->output_type);
    if (!current.job->work(state, current.job->context))
        record(JF_ERROR_COMPILE, "libtcc gave no reason");
}

/* In place of tcc_delete, which could not cope with a job that was cut short. */
static void forget_job(void) {
    for (block *header = current.blocks, *next; header; header = next) {
        next = header->next;
        free_block(header);
    }
    memset(libtcc_globals_start, 0,
           (uintptr_t)libtcc_globals_end - (uintptr_t)libtcc_globals_start);
    memset(&current, 0, sizeof current);
}

jf_status enclosure_run(enclosure_job *job) {
    /* libtcc reads literals with strtod, which takes 1.5 for 1 where the decimal mark is a comma.
     */
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!c_locale)
        return fail_memory();
    locale_t host_locale = uselocale(c_locale);
    fenv_t host_mode;
    fegetenv(&host_mode);
    fesetenv(FE_DFL_ENV);
    fold_in_double_precision();

    pthread_mutex_lock(&lock);
    current.job = job;
    current.stack_top = (uintptr_t)__builtin_frame_address(0);
    attempt();
    jf_status status = current.status;
    if (status != JF_OK) {
        fail(status, "%s: %s", job->failure, current.message);
        free(job->output.bytes);
        job->output = (object_code){0};
    }
    forget_job();
    pthread_mutex_unlock(&lock);

    fesetenv(&host_mode);
    uselocale(host_locale);
    freelocale(c_locale);
    return status;
}

HOLD_ACROSS_FORK(lock)
