/* A scratch directory, and what this process holds. */
#ifndef JF_TESTS_HOST_PROCESS_H
#define JF_TESTS_HOST_PROCESS_H

#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char scratch[PATH_MAX / 2];

static inline void need(bool condition, const char *what) {
    if (!condition) {
        perror(what);
        abort();
    }
}

static inline void make_scratch(void) {
    const char *temporary = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/jitfuse-host-XXXXXX", temporary ? temporary : "/tmp");
    need(mkdtemp(scratch), scratch);
}

/* It lasts until the next call. */
static inline const char *in_scratch(const char *name) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", scratch, name);
    return path;
}

static inline int remove_entry(const char *path, const struct stat *facts, int kind,
                               struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static inline void remove_tree(const char *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static inline int count_entries(const char *directory) {
    DIR *listing = opendir(directory);
    need(listing, directory);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    closedir(listing);
    return count;
}

/* A thread that has been joined stays in the list for a moment. A hang here is a leak. */
static inline void await_threads(int count) {
    while (count_entries("/proc/self/task") > count)
        usleep(100);
}

static inline int count_lines_with(const char *path, const char *text) {
    FILE *file = fopen(path, "re");
    need(file, path);
    int count = 0;
    for (char line[PATH_MAX + 256]; fgets(line, sizeof line, file);)
        count += strstr(line, text) != NULL;
    fclose(file);
    return count;
}

static inline long mapped_bytes(void) {
    long total = 0;
    FILE *file = fopen("/proc/self/maps", "re");
    need(file, "maps");
    for (char line[8192], *dash; fgets(line, sizeof line, file);) {
        unsigned long start = strtoul(line, &dash, 16);
        total += (long)(strtoul(dash + 1, NULL, 16) - start);
    }
    fclose(file);
    return total;
}

/* Under qemu-user, statm counts the emulator's translations too, but the maps are the guest's. */
static inline long resident_bytes(void) {
    if (getenv("MESON_EXE_WRAPPER"))
        return mapped_bytes();
    char line[256];
    FILE *file = fopen("/proc/self/statm", "re");
    need(file && fgets(line, sizeof line, file), "statm");
    fclose(file);
    return strtol(strchr(line, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* The exit code, or 128 and the signal. */
static inline int await_child(pid_t process) {
    int status;
    need(waitpid(process, &status, 0) == process, "waitpid");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

#endif
