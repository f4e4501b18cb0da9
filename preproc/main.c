/* The jfpp command: expands template files, or standard input. Nothing is written unless every
 * input expands, so a failed build step leaves no output that looks finished. */
#include "jfpp.h"
#include "jfpp_files.h"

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
    const char **directories; /* ending in NULL */
    size_t directory_count;
    const char *output_path;

    const char *input_path; /* the one being expanded */
    jfpp_files files;
    buffer output;
} command;

static bool complain(const char *subject, const char *problem) {
    fprintf(stderr, "jfpp: %s: %s\n", subject, problem);
    return false;
}

static const char *find_template(void *context, const char *name) {
    command *job = context;
    if (*name == '/')
        return jfpp_read_file(&job->files, LITERAL(""), name);
    const char *text = jfpp_search(&job->files, job->directories, name);
    if (text || *job->files.problem)
        return text;
    const char *slash = strrchr(job->input_path, '/');
    slice directory = between(job->input_path, slash ? slash + 1 : job->input_path);
    return jfpp_read_file(&job->files, directory, name);
}

static bool all_were_read(const command *job) {
    if (*job->files.problem)
        fprintf(stderr, "jfpp: %s\n", job->files.problem);
    return !*job->files.problem;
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
    request.text = jfpp_read_stream(&job->files, stream, request.name);
    if (!is_standard)
        fclose(stream);
    if (!all_were_read(job))
        return false;

    job->input_path = path;
    jfpp_result result;
    bool ok = jfpp_expand(&request, &result) && append(&job->output, result.text, result.length);
    bool were_read = all_were_read(job);
    if (result.error)
        fprintf(stderr, "%s\n", result.error);
    else if (!ok)
        complain(request.name, strerror(ENOMEM));
    jfpp_result_free(&result);
    return ok && were_read;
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
    jfpp_files_free(&job.files);
    free(job.output.data);
    free(job.definitions);
    free(job.directories);
    return status;
}
