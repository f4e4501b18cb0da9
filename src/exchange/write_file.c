/* Saves a file. It goes to a new file beside the target, which is flushed and then renamed over it.
 * So a reader sees the old file or the new one, and a mapping of the old one stays valid. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "exchange/files.h"

enum {
    MAX_LINKS = 40
};

typedef struct contents {
    size_t count;
    const file_piece *pieces;
} contents;

/* The functions that give a bool leave the cause of a failure in errno. */

static bool write_all(int descriptor, const char *from, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t count = write(descriptor, from + done, bytes - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += greater(count, 0);
    }
    return true;
}

/* A pipe without a reader and a limit on file sizes each raise a signal that ends the process. */
static bool write_contents(int descriptor, const contents *file) {
    sigset_t fatal, before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    bool written = true;
    for (size_t k = 0; written && k < file->count; k++)
        written = write_all(descriptor, file->pieces[k].data, file->pieces[k].bytes);
    int cause = errno;
    if (!written && (cause == EPIPE || cause == EFBIG))
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return written;
}

static bool close_after(int descriptor, bool succeeded) {
    int cause = errno;
    bool closed = close(descriptor) == 0;
    if (!succeeded)
        errno = cause;
    return succeeded && closed;
}

/* Puts `name` in place of the last component of `path`, or of all of it if `name` is absolute. */
static bool replace_name(char path[PATH_MAX], const char *name) {
    char *slash = *name == '/' ? NULL : strrchr(path, '/');
    char *place = slash ? slash + 1 : path;
    errno = ENAMETOOLONG;
    return memccpy(place, name, '\0', path + PATH_MAX - place);
}

/* Unlike realpath, it also follows a link to a file that does not exist yet. */
static bool follow_links(const char *path, char target[PATH_MAX]) {
    char link[PATH_MAX];
    *target = '\0';
    for (int links = 0; links <= MAX_LINKS; links++, path = link) {
        if (!replace_name(target, path))
            return false;
        ssize_t length = readlink(target, link, sizeof link - 1);
        if (length < 0)
            return errno == EINVAL || errno == ENOENT;
        link[length] = '\0';
    }
    errno = ELOOP;
    return false;
}

/* mkstemp would ignore the umask, which no thread can read without changing it. */
static int create_beside(char path[PATH_MAX], mode_t mode) {
    static atomic_uint serial;
    for (;;) {
        char name[64];
        snprintf(name, sizeof name, ".jitfuse-%d-%u.tmp", (int)getpid(), serial++);
        int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
        int descriptor = replace_name(path, name) ? open(path, flags, mode) : -1;
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

/* As far as this user and this file system allow. Where the group cannot be kept, its rights do
 * not pass to another. */
static void keep_permissions(int descriptor, const struct stat *old) {
    bool same_group = fchown(descriptor, old->st_uid, old->st_gid) == 0 ||
                      fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    fchmod(descriptor, old->st_mode & (S_IRWXU | S_IRWXO | (same_group ? S_IRWXG : 0)));
}

static bool replace_file(const char *target, const struct stat *old, const contents *file) {
    char temporary[PATH_MAX];
    stpcpy(temporary, target);
    if (old && faccessat(AT_FDCWD, target, W_OK, AT_EACCESS) != 0)
        return false;
    int descriptor = create_beside(temporary, old ? 0600 : 0666);
    if (descriptor < 0)
        return false;
    if (old)
        keep_permissions(descriptor, old);
    bool written = write_contents(descriptor, file) && (fsync(descriptor) == 0 || errno == EINVAL);
    if (close_after(descriptor, written) && rename(temporary, target) == 0)
        return true;
    int cause = errno;
    unlink(temporary);
    errno = cause;
    return false;
}

static bool write_file(const char *path, const contents *file) {
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && (errno != ENOENT || !*path))
        return false;

    /* A pipe or a device is not to be replaced, and an unlinked file, reached by way of a
     * descriptor's link, has no name to replace. */
    if (exists && (!S_ISREG(old.st_mode) || old.st_nlink == 0)) {
        int descriptor = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY);
        return descriptor >= 0 && close_after(descriptor, write_contents(descriptor, file));
    }
    char target[PATH_MAX];
    return follow_links(path, target) && replace_file(target, exists ? &old : NULL, file);
}

jf_status file_save(const char *caller, const char *path, size_t count, const file_piece *pieces) {
    return write_file(path, &(contents){count, pieces}) ? JF_OK : fail_file(caller, "write", path);
}
