#include "io/store/permissions.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Gives `item` the group of `parent`, and returns the mode that lets the same people use it. */
static mode_t inherit(int item, const char *parent)
{
    struct stat above, own;
    if (stat(parent, &above) != 0 || fstat(item, &own) != 0)
        return S_IRWXU;
    mode_t mode = (above.st_mode & (S_ISGID | S_ISVTX | S_IRWXG | S_IRWXO)) | S_IRWXU;
    if (own.st_gid == above.st_gid || fchown(item, (uid_t)-1, above.st_gid) == 0)
        return mode;
    /* The item keeps another group, whose members get only what everybody gets. */
    return (mode & ~(mode_t)(S_ISGID | S_IRWXG)) | (mode & S_IRWXO) << 3;
}

/* Some file systems refuse a folder that exists with another error than EEXIST. This leaves in
 * errno why the folder is of no use. */
static bool is_folder_after_failure(const char *path)
{
    int error = errno;
    struct stat status;
    bool is_known = stat(path, &status) == 0;
    if (is_known || error != EEXIST)
        errno = error;
    return is_known && S_ISDIR(status.st_mode);
}

/* The new folder is the owner's alone if `parent` is NULL. */
static bool make_one_folder(const char *path, const char *parent)
{
    if (mkdir(path, S_IRWXU) != 0)
        return is_folder_after_failure(path);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder >= 0) {
        fchmod(folder, parent ? inherit(folder, parent) : S_IRWXU);
        close(folder);
    }
    return true;
}

bool fl_store_make_folder(const char *folder, bool is_private, char failed[PATH_MAX])
{
    if (snprintf(failed, PATH_MAX, "%s", folder) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    char parent[PATH_MAX] = "/";
    for (char *slash = failed; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (!make_one_folder(failed, NULL) && errno != EEXIST)
            return false;
        snprintf(parent, sizeof parent, "%s", failed);
        *slash = '/';
    }
    return make_one_folder(folder, is_private ? NULL : parent);
}

void fl_store_set_permissions(int file, const char *folder, bool is_private)
{
    mode_t mode = is_private ? S_IRWXU : inherit(file, folder);
    /* A sticky folder, such as /tmp, lets nobody replace another user's files. */
    if (mode & S_ISVTX)
        mode &= ~(mode_t)(S_IWGRP | S_IWOTH);
    fchmod(file, mode & DEFFILEMODE);
}
