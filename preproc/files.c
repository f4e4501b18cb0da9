/* Reads templates from files. */
#include "jfpp_files.h"

#include <errno.h>
#include <stdlib.h>

enum {
    BLOCK = 1 << 16
};

static const char *complain(jfpp_files *files, const char *name, const char *problem) {
    snprintf(files->problem, sizeof files->problem, "%.400s: %s", name, problem);
    return NULL;
}

static const char *complain_of_error(jfpp_files *files, const char *name, int error) {
    files->out_of_memory = error == ENOMEM;
    return complain(files, name, strerror(error));
}

const char *jfpp_read_stream(jfpp_files *files, FILE *stream, const char *name) {
    buffer text = {0};
    bool is_text = true;
    while (jfpp_reserve(&text, BLOCK) && is_text && !feof(stream) && !ferror(stream)) {
        size_t length = fread(text.data + text.length, 1, BLOCK, stream);
        is_text = !memchr(text.data + text.length, '\0', length);
        text.length += length;
    }
    int error = text.failed ? ENOMEM : ferror(stream) ? errno : 0;
    if (!error && is_text && append(&files->texts, &text.data, sizeof text.data)) {
        text.data[text.length] = '\0';
        return text.data;
    }
    free(text.data);
    return is_text ? complain_of_error(files, name, error ? error : ENOMEM)
                   : complain(files, name, "not a text file: it holds a NUL byte");
}

const char *jfpp_read_file(jfpp_files *files, slice directory, const char *name) {
    buffer path = {0};
    append(&path, directory.start, directory.length);
    if (directory.length && end_of(directory)[-1] != '/')
        append(&path, "/", 1);
    append(&path, name, strlen(name) + 1);
    FILE *stream = path.failed ? NULL : fopen(path.data, "rbe");
    const char *text = NULL;
    if (stream) {
        text = jfpp_read_stream(files, stream, path.data);
        fclose(stream);
    } else if (path.failed) {
        complain_of_error(files, name, ENOMEM);
    } else if (errno != ENOENT && errno != ENOTDIR) {
        complain_of_error(files, path.data, errno);
    }
    free(path.data);
    return text;
}

const char *jfpp_search(jfpp_files *files, const char *const *directories, const char *name) {
    const char *text = NULL;
    for (; directories && *directories && !text && !*files->problem; directories++)
        text = jfpp_read_file(files, from_string(*directories), name);
    return text;
}

void jfpp_files_free(jfpp_files *files) {
    for (size_t i = 0; i < files->texts.length / sizeof(char *); i++)
        free(((char **)files->texts.data)[i]);
    free(files->texts.data);
    *files = (jfpp_files){0};
}
