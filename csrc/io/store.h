/* The store is a capped cache of values by key, on disk and shared between processes, or in memory.
 *
 * It may forget any value at any time, but never returns one that was not put under that key.
 * All functions are thread-safe, and a store keeps working in a forked child. */
#ifndef FL_IO_STORE_H
#define FL_IO_STORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/hash.h"

typedef struct FlStore FlStore;

typedef struct FlStoreOptions {
    /* It holds only this kind of value, and is made if missing. NULL means memory only. */
    const char *folder;
    uint64_t disk_bytes;
    uint64_t memory_bytes; /* This is the cap on values that cannot go to disk. */
    /* If set, the store evicts nothing that any process has used since the store was opened. */
    bool keeps_used;
    /* If set, new files and folders are the owner's alone, whatever the folder's permissions. */
    bool is_private;
    /* If set, the store stops evicting for new values while hardly any is asked for again. */
    bool follows_demand;
} FlStoreOptions;

/* Returns NULL only when out of memory. If the folder cannot be written, values go to memory. */
FlStore *fl_store_open(const FlStoreOptions *options);
FlStore *fl_store_retain(FlStore *store);
/* The last release flushes. NULL is ignored. */
void fl_store_release(FlStore *store);

/* Returns whether it is worth making a key from this file's content. It is not for most files while
 * a store that follows demand is full and hardly ever hit, nor if `store` is NULL. */
bool fl_store_wants(const FlStore *store, const uint8_t *file, size_t size);

/* Returns a verified copy of the value in the arena, or NULL if there is none. */
const void *fl_store_get(FlStore *store, FlHash key, FlArena *arena, size_t *size);

/* Copies a value of up to 1 GiB, and tells whether it went to disk. A failure only makes a later
 * look-up miss. */
bool fl_store_put(FlStore *store, FlHash key, const void *value, size_t size);

/* Returns whether a value of this size would go to disk now. */
bool fl_store_has_room(FlStore *store, uint64_t size);

/* Returns how many values this store had to keep in memory or drop, instead of writing them to
 * disk. */
uint64_t fl_store_unsaved(const FlStore *store);

/* Processes on this machine find a value soon after it is put. Flushing makes it visible to other
 * machines too, if the folder is on a network file system. */
void fl_store_flush(FlStore *store);

typedef struct FlStoreUsage {
    uint64_t values; /* A value that was put twice counts twice. */
    uint64_t bytes;
} FlStoreUsage;

/* These see only the store's own files, and may run while it is in use. A missing folder is an
 * empty one. On failure they set errno. */
bool fl_store_measure(const char *folder, FlStoreUsage *usage);
bool fl_store_clear(const char *folder);

#endif
