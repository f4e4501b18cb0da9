/* Names that C, C++ or the exported text have a use for already. */
#include <string.h>

#include "export/export.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define BLANKS " \t\r\n"

enum {
    LONGEST_NAME = 128
};

/* Each list starts and ends with a space. */
static const char keywords[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t"
    " char16_t char32_t class co_await co_return co_yield compl concept const const_cast"
    " consteval constexpr constinit continue decltype default defined delete do double"
    " dynamic_cast else enum explicit export extern false float for friend goto if inline int"
    " linux long mutable namespace new noexcept not not_eq nullptr operator or or_eq private"
    " protected public register reinterpret_cast requires restrict return short signed sizeof"
    " static static_assert static_cast std struct switch template this thread_local throw true"
    " try typedef typeid typename typeof union unix unsigned using virtual void volatile while"
    " xor xor_eq NULL NAN INFINITY HUGE_VAL HUGE_VALF HUGE_VALL EOF errno math_errhandling"
    " offsetof ";

/* Each also has forms that end in f and in l. */
static const char math_functions[] =
    " acos acosh asin asinh atan atan2 atanh cabs cacos cacosh carg casin casinh catan catanh"
    " cbrt ccos ccosh ceil cexp cimag clog conj copysign cos cosh cpow cproj creal csin csinh"
    " csqrt ctan ctanh drem erf erfc exp exp10 exp2 expm1 fabs fdim finite floor fma fmax fmin"
    " fmod fpclassify frexp gamma hypot ilogb isfinite isgreater isgreaterequal isinf isless"
    " islessequal islessgreater isnan isnormal isunordered j0 j1 jn ldexp lgamma llrint llround"
    " log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter nexttoward pow"
    " remainder remquo rint round roundeven scalb scalbln scalbn signbit significand sin sincos"
    " sinh sqrt tan tanh tgamma trunc y0 y1 yn ";

static const char library_functions[] =
    " abort abs aligned_alloc alloca at_quick_exit atexit atof atoi atol atoll bcmp bcopy bsearch"
    " bzero calloc clock close div exit fclose fflush ffs fgets fopen fprintf fputc fputs fread"
    " free fscanf fwrite getc getchar getenv imaxabs index isalnum isalpha isblank iscntrl"
    " isdigit isgraph islower isprint ispunct isspace isupper isxdigit labs ldiv llabs lldiv main"
    " malloc mblen mbstowcs mbtowc memchr memcmp memcpy memmove memset open printf putc putchar"
    " puts qsort quick_exit raise rand random read realloc remove rename rindex scanf select"
    " signal signgam snprintf sprintf srand sscanf strcat strchr strcmp strcoll strcpy strcspn"
    " strdup strerror strftime strlen strncat strncmp strncpy strpbrk strrchr strspn strstr"
    " strtod strtof strtok strtol strtold strtoll strtoul strtoull strxfrm system time tolower"
    " toupper wcstombs wctomb write ";

/* NAME.h would stand in for one of these, in any program that has its folder on the include path.
 */
static const char standard_headers[] =
    " assert complex ctype endian features fenv inttypes iso646 limits locale math setjmp stdalign"
    " stdarg stdatomic stdbool stddef stdint stdio stdlib stdnoreturn string strings tgmath threads"
    " uchar unistd wchar wctype ";

/* What CUDA adds to the functions. */
static const char cuda_functions[] =
    " blockDim blockIdx clock64 cospi dim3 erfcinv erfcx erfinv fdivide gridDim max min norm norm3d"
    " norm4d normcdf normcdfinv rcbrt rhypot rnorm rnorm3d rnorm4d rsqrt saturate sincospi sinpi"
    " threadIdx warpSize ";

/* What the body of the exported function mentions. */
static const char own_words[] =
    " arena stream words status counted memcpy pow fmod fabs round copysign"
    " b8 i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 h16 g16 ";

static bool is_listed(const char *list, const char *word, size_t length) {
    for (const char *at = list; length && (at = strchr(at, ' ')); at++)
        if (strncmp(at + 1, word, length) == 0 && at[length + 1] == ' ')
            return true;
    return false;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* `starts` ends with NULL. */
static bool starts_with_any(const char *text, const char *const *starts) {
    while (*starts && !starts_with(text, *starts))
        starts++;
    return *starts;
}

size_t identifier_length(const char *text) {
    return *text && strchr(LETTERS, *text) ? strspn(text, LETTERS "0123456789") : 0;
}

/* A keyword, or what may be a type or a macro of the standard headers. */
static bool is_reserved(const char *word, size_t length) {
    static const char *const starts[] = {"_", "FP_", "M_", "MATH_", "INT", "UINT", "SIZE_", NULL};
    return starts_with_any(word, starts) || is_listed(keywords, word, length) ||
           (length > 2 && strncmp(word + length - 2, "_t", 2) == 0 &&
            (starts_with(word, "int") || starts_with(word, "uint") ||
             is_listed(" size ptrdiff wchar float double max_align div ldiv lldiv ", word,
                       length - 2)));
}

static bool is_listed_with_suffix(const char *list, const char *word, size_t length) {
    return is_listed(list, word, length) ||
           (strchr("fl", word[length - 1]) && is_listed(list, word, length - 1));
}

/* Of <float.h>, <stdint.h> and <stdlib.h>. A parameter that starts with capitals is renamed anyway.
 */
static bool is_limit(const char *name) {
    static const char *const starts[] = {"FLT_",  "DBL_",   "LDBL_",    "DECIMAL_DIG",
                                         "EXIT_", "MB_",    "PTRDIFF_", "RAND_MAX",
                                         "SIG_",  "WCHAR_", "WINT_",    NULL};
    return starts_with_any(name, starts);
}

jf_status check_function_name(const char *name, bool cuda) {
    size_t length = name ? identifier_length(name) : 0;
    if (!length || name[length] || length > LONGEST_NAME)
        return fail(
            JF_ERROR_VALUE,
            "export: the name must be a C identifier of at most %d characters, not '%.200s'",
            LONGEST_NAME, name ? name : "NULL");
    if (is_reserved(name, length) || is_limit(name) || starts_with(name, "jf_"))
        return fail(JF_ERROR_VALUE, "export: the name '%s' is a keyword, or is reserved", name);
    if (is_listed(standard_headers, name, length))
        return fail(JF_ERROR_VALUE, "export: the name '%s' would hide the system's <%s.h>", name,
                    name);
    if (cuda && (starts_with(name, "cuda") || is_listed_with_suffix(cuda_functions, name, length)))
        return fail(JF_ERROR_VALUE, "export: the name '%s' belongs to CUDA", name);
    if (is_listed(library_functions, name, length) ||
        is_listed_with_suffix(math_functions, name, length))
        return fail(JF_ERROR_VALUE, "export: the name '%s' belongs to the C library", name);
    return JF_OK;
}

/* Moves `*at` to the next identifier, past numbers, and counts the brackets on the way. */
static size_t next_word(const char **at, const char *end, int *depth) {
    for (; *at < end && !identifier_length(*at); ++*at) {
        *depth += (**at == '(' || **at == '{') - (**at == ')' || **at == '}');
        if (**at >= '0' && **at <= '9')
            *at += strspn(*at, LETTERS "0123456789.") - 1;
    }
    return *at < end ? identifier_length(*at) : 0;
}

jf_status check_name_is_free(const char *name, const char *text) {
    int depth = 0;
    for (const char *at = text, *end; *at; at = end + (*end == '\n')) {
        end = strchrnul(at, '\n');
        at += strspn(at, " ");
        bool defines = starts_with(at, "#define ");
        if (defines) {
            at += strlen("#define ");
            if (identifier_length(at) == strlen(name) && starts_with(at, name))
                goto taken;
        }
        if (defines || *at == '#' || starts_with(at, "//"))
            continue;
        for (size_t length; (length = next_word(&at, end, &depth)); at += length)
            if (!depth && length == strlen(name) && starts_with(at, name))
                goto taken;
    }
    return JF_OK;
taken:
    return fail(JF_ERROR_VALUE, "export: the exported text has its own use for the name '%s'",
                name);
}

static bool is_taken(const exporting *e, const char *name) {
    for (const region *r = e->regions; r; r = r->next)
        if (strcmp(r->name, name) == 0)
            return true;
    return false;
}

/* The text's own macros are in capitals, or start so and have an underscore. */
static bool may_be_macro(const char *name) {
    size_t capitals = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return capitals > 1 || strcmp(name, "I") == 0;
}

const char *parameter_name(exporting *e, const char *wanted) {
    size_t length = strlen(wanted);
    if (is_reserved(wanted, length) || is_listed(own_words, wanted, length) ||
        may_be_macro(wanted) || starts_with(wanted, "jf_") || starts_with(wanted, "cuda") ||
        starts_with(wanted, text_of(e, "%s_", e->name)))
        wanted = text_of(e, *wanted == '_' ? "the%s" : "%s_", wanted);
    while (!e->list.failed && is_taken(e, wanted))
        wanted = text_of(e, "%s_", wanted);
    return wanted;
}

static bool is_defined(const char *text, const char *word, size_t length) {
    for (const char *at = text; (at = strstr(at, "define"));) {
        at += 6 + strspn(at + 6, " \t");
        if (identifier_length(at) == length && strncmp(at, word, length) == 0)
            return true;
    }
    return false;
}

static bool occurs_before(const char *at, const char *word, size_t length) {
    int depth = 0;
    for (size_t other; (other = next_word(&at, word, &depth)); at += other)
        if (other == length && strncmp(at, word, length) == 0)
            return true;
    return false;
}

static const char *past_parentheses(const char *at) {
    at += strspn(at, BLANKS);
    for (int depth = 0; *at == '(' || (depth && *at); at++)
        depth += (*at == '(') - (*at == ')');
    return at + strspn(at, BLANKS);
}

/* Whether the text has something of its own by that name, at file scope. */
static bool has_definition(const char *at, const char *end, const char *word, size_t length) {
    int depth = 0;
    bool is_private = false, in_enum = false;
    for (size_t other; (other = next_word(&at, end, &depth)); at += other) {
        const bool matches = other == length && strncmp(at, word, length) == 0;
        if (depth && matches && in_enum)
            return true;
        if (depth)
            continue;
        const char *after = past_parentheses(at + other);
        const bool defines = *after == '{' || (at[other] != '(' && *after && strchr("[=", *after));
        if (matches && (is_private || defines))
            return true;
        is_private |= is_listed(" static typedef ", at, other);
        is_private &= !defines && *after != ';';
        in_enum = is_listed(" enum ", at, other) || (in_enum && *after == '{');
    }
    return false;
}

/* The standard macros that a kernel may use have been reworded, so these are its own names. */
void write_hidden_macros(FILE *to, const char *text, bool restores) {
    int depth = 0;
    const char *at = text, *end = strchr(text, '\0');
    for (size_t length; (length = next_word(&at, end, &depth)); at += length) {
        if (!may_be_macro(at) || is_reserved(at, length) || occurs_before(text, at, length))
            continue;
        fprintf(to, "#pragma %s_macro(\"%.*s\")\n", restores ? "pop" : "push", (int)length, at);
        if (!restores)
            fprintf(to, "#undef %.*s\n", (int)length, at);
    }
}

void write_renames(FILE *to, const char *prefix, const char *header, const char *end,
                   const char *whole) {
    static const char directives[] = " define undef ifdef ifndef elif endif line pragma error ";
    int depth = 0;
    const char *at = header;
    for (size_t length; (length = next_word(&at, end, &depth)); at += length) {
        bool is_foreign =
            is_listed(keywords, at, length) || starts_with(at, "__") ||
            (*at == '_' && at[1] >= 'A' && at[1] <= 'Z') || starts_with(at, "jf_") ||
            starts_with(at, "op_") || is_listed(directives, at, length) ||
            (is_listed(library_functions, at, length) && !has_definition(header, end, at, length));
        if (!is_foreign && !is_defined(whole, at, length) && !occurs_before(header, at, length))
            fprintf(to, "#define %.*s %s%.*s\n", (int)length, at, prefix, (int)length, at);
    }
}

void write_with_conditions_renamed(FILE *to, const char *text, const char *prefix,
                                   const char *renames) {
    int depth = 0;
    const char *written = text;
    for (const char *at = text; (at = strchr(at, '#'));) {
        at += 1 + strspn(at + 1, " \t");
        if (!starts_with(at, "if") && !starts_with(at, "elif"))
            continue;
        const char *end = strchrnul(at, '\n');
        while (*end && end[-1] == '\\')
            end = strchrnul(end + 1, '\n');
        for (size_t length; (length = next_word(&at, end, &depth)); at += length) {
            if (is_defined(renames, at, length)) {
                fprintf(to, "%.*s%s", (int)(at - written), written, prefix);
                written = at;
            }
        }
    }
    fputs(written, to);
}
