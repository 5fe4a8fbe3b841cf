/* Decides who may use a store's folder and files. The umask is ignored, since it could expose a
 * private folder's values, or lock a team out of a shared one. */
#ifndef FL_IO_STORE_PERMISSIONS_H
#define FL_IO_STORE_PERMISSIONS_H

#include <limits.h>
#include <stdbool.h>

/* Makes the folder if it is missing, with the permissions and the group of the folder above it, or
 * for the owner alone if `is_private`. Missing folders above it are made for the owner alone.
 * The path is absolute and has no slash at its end. On failure it sets errno, and `failed` names
 * the folder that could not be made. */
bool fl_store_make_folder(const char *folder, bool is_private, char failed[PATH_MAX]);

/* Gives a new file the permissions and the group of its folder, or the owner's permissions alone if
 * `is_private`. Some file systems keep no permissions, so a failure is ignored. */
void fl_store_set_permissions(int file, const char *folder, bool is_private);

#endif
