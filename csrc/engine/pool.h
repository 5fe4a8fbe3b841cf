/* Pools reference-counted memory for batches. Fresh pages cost as much as a resize, so blocks
 * return here. A block may outlive the pool's owner, and be released on any thread, with or without
 * the GIL, in a forked child and after the interpreter has ended. */
#ifndef FL_ENGINE_POOL_H
#define FL_ENGINE_POOL_H

#include <stdbool.h>
#include <stddef.h>

/* DLPack's consumers assume this alignment. */
#define FL_BLOCK_ALIGNMENT 256

typedef struct FlPool FlPool;
typedef struct FlBlock FlBlock;

/* The caller owns the pool until fl_pool_close. Returns NULL when out of memory. */
FlPool *fl_pool_new(void);

/* Caps the bytes kept for reuse; at first none are. */
void fl_pool_keep(FlPool *pool, size_t bytes);
size_t fl_pool_idle_bytes(FlPool *pool);

/* Gives up the owner's reference. The pool itself is freed with its last block. */
void fl_pool_close(FlPool *pool);

/* Returns uninitialised memory with one reference, or NULL. */
FlBlock *fl_pool_take(FlPool *pool, size_t size);

/* Returns a block outside any pool, with one reference. It only counts the users of memory that
 * something else owns. */
FlBlock *fl_block_over(void *data);
bool fl_block_is_shared(const FlBlock *block);

void *fl_block_data(const FlBlock *block);
FlBlock *fl_block_retain(FlBlock *block);
void fl_block_release(FlBlock *block);

#endif
