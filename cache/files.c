/* Creates the cache's directory and file, and decides whether to trust them. Whoever can write the
 * file, or put a journal beside it, chooses code that this process will run.
 *
 * Nothing here opens the database: closing any descriptor of a file drops every POSIX lock that
 * the process holds on it, those of SQLite's other connections included. */
#include "connection.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Debian and Ubuntu give each user a group of their own and a umask of 002, so a plain mkdir makes
 * a group-writable directory that nobody else can write. With an access control list, the group's
 * bits stand for whomever the list names. */
static bool group_is_owner_alone(const char *path, const struct stat *status) {
    char user_text[1024], group_text[1024];
    struct passwd user_entry, *user = NULL;
    struct group group_entry, *group = NULL;
    getpwuid_r(status->st_uid, &user_entry, user_text, sizeof user_text, &user);
    getgrgid_r(status->st_gid, &group_entry, group_text, sizeof group_text, &group);
    if (!user || !group || user->pw_gid != group->gr_gid ||
        strcmp(user->pw_name, group->gr_name) != 0)
        return false;
    for (char **member = group->gr_mem; *member; member++)
        if (strcmp(*member, user->pw_name) != 0)
            return false;
    return getxattr(path, "system.posix_acl_access", NULL, 0) < 0;
}

static store_status check_private(store *cache, const char *path, const struct stat *status) {
    if (status->st_uid != geteuid() && status->st_uid != 0)
        return store_fail(cache, STORE_UNSAFE, path,
                          "it belongs to another user (uid %u), who could put code in the cache",
                          (unsigned)status->st_uid);
    if ((status->st_mode & S_IWOTH) ||
        ((status->st_mode & S_IWGRP) && !group_is_owner_alone(path, status)))
        return store_fail(cache, STORE_UNSAFE, path,
                          "other users can write it (mode %03o) and so put code in the cache; "
                          "use a private directory, or chmod go-w",
                          (unsigned)(status->st_mode & 07777));
    return STORE_OK;
}

store_status store_check_directory(store *cache) {
    struct stat directory;
    if (stat(cache->directory, &directory) != 0)
        return store_fail(cache, STORE_FAILED, cache->directory, "%s", strerror(errno));
    return check_private(cache, cache->directory, &directory);
}

store_status store_check_files(store *cache, const struct stat *file) {
    STORE_TRY(store_check_directory(cache));
    if (!S_ISREG(file->st_mode))
        return store_fail(cache, STORE_FAILED, cache->path, "it is not a regular file");
    return check_private(cache, cache->path, file);
}

static store_status fail_to_create(store *cache, const char *path) {
    bool read_only = errno == EACCES || errno == EPERM || errno == EROFS;
    return store_fail(cache, read_only ? STORE_READ_ONLY : STORE_FAILED, path,
                      "cannot create it: %s", strerror(errno));
}

/* Makes every directory on the way to `path`, which it cuts short at each slash in turn. */
static bool make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool present = mkdir(path, S_IRWXU) == 0 || errno == EEXIST;
        *slash = '/';
        if (!present)
            return false;
    }
    return true;
}

store_status store_create_files(store *cache) {
    if (!make_parents(cache->path))
        return fail_to_create(cache, cache->directory);
    STORE_TRY(store_check_directory(cache));
    /* SQLite would make the file readable by all. Its journal takes the mode given here. */
    if (mknod(cache->path, S_IFREG | S_IRUSR | S_IWUSR, 0) != 0 && errno != EEXIST)
        return fail_to_create(cache, cache->path);
    return STORE_OK;
}
