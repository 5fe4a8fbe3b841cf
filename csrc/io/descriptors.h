/* This is the process's pool of files that are open for reading. It keeps at most an eighth of the
 * limit on descriptors, is thread-safe, and keeps working in a forked child. */
#ifndef FL_IO_DESCRIPTORS_H
#define FL_IO_DESCRIPTORS_H

#include <stdbool.h>

typedef struct FlLease {
    int file;      /* Other threads share it, so it is only for pread and fstat. */
    int slot;      /* It is -1 if the pool was full. */
    bool is_fresh; /* It was opened just now, so it is what the path names. */
} FlLease;

/* Lends a descriptor for the path. With `fresh` it opens the file anew, even if the pool has it
 * open. Sets errno on failure. */
bool fl_lease_descriptor(const char *path, bool fresh, FlLease *lease);

/* Ends a lease. Unless `keep` is set, the pool never lends this descriptor again. Preserves
 * errno. */
void fl_return_descriptor(const FlLease *lease, bool keep);

/* Closes the descriptors that are not in use, so that the space of a deleted file is freed. */
void fl_close_idle_descriptors(void);

#endif
