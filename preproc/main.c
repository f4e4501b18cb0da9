/* The jfpp command: expands template files, or standard input. Nothing is written unless every
 * input expands, so a failed build step leaves no output that looks finished. */
#include "jfpp.h"
#include "jfpp_storage.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    EXIT_USAGE = 2
};

static const char usage[] =
    "Usage: jfpp [OPTION]... [FILE]...\n"
    "Expand jitfuse templates, each on its own, and join the results.\n"
    "With no FILE, or when FILE is -, read standard input.\n"
    "\n"
    "  -D NAME[=TEXT]  define NAME as TEXT, or as 1\n"
    "  -I DIRECTORY    look there for included templates, before FILE's own directory\n"
    "  -o OUTPUT       write to OUTPUT instead of standard output\n"
    "  -h, --help      show this help\n";

typedef struct command {
    jfpp_definition *definitions;
    size_t definition_count;
    const char **directories;
    size_t directory_count;
    const char *output_path;

    const char *input_path; /* the one being expanded */
    buffer texts;           /* pointers to every file read */
    buffer output;
    bool unreadable; /* an included template exists, but could not be read */
} command;

static bool complain(const char *subject, const char *problem) {
    fprintf(stderr, "jfpp: %s: %s\n", subject, problem);
    return false;
}

/* The command owns the result. NULL after a complaint. */
static const char *read_stream(command *job, FILE *stream, const char *name) {
    enum {
        BLOCK = 1 << 16
    };
    buffer text = {0};
    while (jfpp_reserve(&text, BLOCK) && !feof(stream) && !ferror(stream))
        text.length += fread(text.data + text.length, 1, BLOCK, stream);
    const char *problem = NULL;
    if (text.failed || ferror(stream))
        problem = strerror(errno);
    else if (memchr(text.data, '\0', text.length))
        problem = "not a text file: it holds a NUL byte";
    else if (!append(&job->texts, &text.data, sizeof text.data))
        problem = strerror(ENOMEM);
    if (problem) {
        complain(name, problem);
        free(text.data);
        return NULL;
    }
    text.data[text.length] = '\0';
    return text.data;
}

static const char *read_template(command *job, slice directory, const char *name) {
    buffer path = {0};
    append(&path, directory.start, directory.length);
    if (directory.length && end_of(directory)[-1] != '/')
        append(&path, "/", 1);
    append(&path, name, strlen(name) + 1);
    FILE *stream = path.failed ? NULL : fopen(path.data, "rb");
    const char *text = NULL;
    if (stream) {
        job->unreadable = !(text = read_stream(job, stream, path.data));
        fclose(stream);
    } else if (errno != ENOENT && errno != ENOTDIR) {
        job->unreadable = !complain(path.failed ? name : path.data, strerror(errno));
    }
    free(path.data);
    return text;
}

static const char *find_template(void *context, const char *name) {
    command *job = context;
    if (*name == '/')
        return read_template(job, LITERAL(""), name);
    for (size_t i = 0; i < job->directory_count; i++) {
        const char *text = read_template(job, from_string(job->directories[i]), name);
        if (text || job->unreadable)
            return text;
    }
    const char *slash = strrchr(job->input_path, '/');
    return read_template(job, between(job->input_path, slash ? slash + 1 : job->input_path), name);
}

static bool expand_file(command *job, const char *path) {
    bool is_standard = strcmp(path, "-") == 0;
    jfpp_request request = {.name = is_standard ? "<stdin>" : path,
                            .definitions = job->definitions,
                            .definition_count = job->definition_count,
                            .context = job,
                            .include = find_template};
    FILE *stream = is_standard ? stdin : fopen(path, "rb");
    if (!stream)
        return complain(path, strerror(errno));
    request.text = read_stream(job, stream, request.name);
    if (!is_standard)
        fclose(stream);
    if (!request.text)
        return false;

    job->input_path = path;
    jfpp_result result;
    bool ok = jfpp_expand(&request, &result) && append(&job->output, result.text, result.length);
    if (result.error)
        fprintf(stderr, "%s\n", result.error);
    else if (!ok)
        complain(request.name, strerror(ENOMEM));
    jfpp_result_free(&result);
    return ok && !job->unreadable;
}

static bool write_output(const command *job) {
    const char *path = job->output_path;
    bool is_standard = !path || strcmp(path, "-") == 0;
    FILE *stream = is_standard ? stdout : fopen(path, "wb");
    if (!stream)
        return complain(path, strerror(errno));
    bool ok = fwrite(job->output.data, 1, job->output.length, stream) == job->output.length;
    ok = (is_standard ? fflush(stream) : fclose(stream)) == 0 && ok;
    return ok || complain(is_standard ? "<stdout>" : path, strerror(errno));
}

static bool add_definition(command *job, char *argument) {
    char *equals = strchr(argument, '=');
    if (!is_name(equals ? between(argument, equals) : from_string(argument)))
        return complain(argument, "-D needs a name of letters, digits and _");
    if (equals)
        *equals = '\0';
    job->definitions[job->definition_count++] =
        (jfpp_definition){argument, equals ? equals + 1 : "1"};
    return true;
}

static int run(command *job, int argc, char **argv) {
    static const struct option long_options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    for (int option; (option = getopt_long(argc, argv, "D:I:o:h", long_options, NULL)) != -1;) {
        switch (option) {
        case 'D':
            if (!add_definition(job, optarg))
                return EXIT_USAGE;
            break;
        case 'I':
            job->directories[job->directory_count++] = optarg;
            break;
        case 'o':
            job->output_path = optarg;
            break;
        case 'h':
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        default:
            fputs("Try 'jfpp --help'.\n", stderr);
            return EXIT_USAGE;
        }
    }
    bool ok = optind < argc || expand_file(job, "-");
    for (int i = optind; ok && i < argc; i++)
        ok = expand_file(job, argv[i]);
    return ok && write_output(job) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    command job = {.definitions = calloc((size_t)argc, sizeof *job.definitions),
                   .directories = calloc((size_t)argc, sizeof *job.directories)};
    int status = EXIT_FAILURE;
    if (job.definitions && job.directories)
        status = run(&job, argc, argv);
    else
        perror("jfpp");
    for (size_t i = 0; i < job.texts.length / sizeof(char *); i++)
        free(((char **)job.texts.data)[i]);
    free(job.texts.data);
    free(job.output.data);
    free(job.definitions);
    free(job.directories);
    return status;
}
