/* Reads templates from files, for hosts whose @include has a search path. */
#ifndef JFPP_FILES_H
#define JFPP_FILES_H

#include "jfpp_storage.h"

#include <stdio.h>

/* Owns every text that it gives. Start it zeroed. */
typedef struct jfpp_files {
    buffer texts;
    bool out_of_memory;
    char problem[512]; /* "PATH: why", once a file that exists could not be read */
} jfpp_files;

/* These give NULL, and leave `problem` empty, if there is no such file. */
const char *jfpp_read_stream(jfpp_files *files, FILE *stream, const char *name);
const char *jfpp_read_file(jfpp_files *files, slice directory, const char *name);

/* Tries `directories`, which end in NULL, in order. */
const char *jfpp_search(jfpp_files *files, const char *const *directories, const char *name);

void jfpp_files_free(jfpp_files *files);

#endif
