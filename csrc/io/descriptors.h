/* The process's pool of files that are open for reading. It keeps at most an eighth of the limit
 * on descriptors, is thread-safe, and keeps working in a forked child. */
#ifndef FL_IO_DESCRIPTORS_H
#define FL_IO_DESCRIPTORS_H

#include <stdbool.h>

typedef struct FlLease {
    int file;      /* shared with other threads, so only for pread and fstat */
    int slot;      /* -1 if the pool had no room */
    bool is_fresh; /* opened just now, so it is what the path names */
} FlLease;

/* `fresh` passes over what the pool holds. Sets errno on failure. */
bool fl_lease_descriptor(const char *path, bool fresh, FlLease *lease);

/* Unless it is to be kept, nobody gets this descriptor again. Preserves errno. */
void fl_return_descriptor(const FlLease *lease, bool keep);

/* Closes those that are not in use, so that a deleted file's space comes free. */
void fl_close_idle_descriptors(void);

#endif
