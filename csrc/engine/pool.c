#include "engine/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/cpu.h"
#include "base/numeric.h"
#include "base/system.h"

/* Blocks of this size and more are mapped, so that freeing one gives its pages back to the
 * system. */
enum { MAPPED_SIZE = 128 << 10 };

struct FlBlock {
    void *data;
    size_t capacity;
    atomic_int references;
    FlPool *pool;
    FlBlock *newer, *older; /* These link the block while it is idle. */
};

struct FlPool {
    FlBlock *newest, *oldest;
    size_t idle_bytes, keep_bytes;
    size_t references; /* The owner has one, and so has each block in use. */
};

/* Guards every pool. There is one so that fork() can hold it: a child frees what it inherits. */
static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_pools(void)
{
    pthread_mutex_lock(&pools_lock);
}

static void unlock_pools(void)
{
    pthread_mutex_unlock(&pools_lock);
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(lock_pools, unlock_pools, unlock_pools);
}

/* Rounds up to one of eight sizes per doubling, so that outputs of varying size find blocks to
 * reuse. */
static size_t capacity_for(size_t size)
{
    size_t step = FL_BLOCK_ALIGNMENT;
    while (step * 16 <= size)
        step *= 2;
    return fl_round_up(size ? size : 1, step);
}

static void *allocate(size_t capacity)
{
    if (capacity < MAPPED_SIZE)
        return aligned_alloc(FL_BLOCK_ALIGNMENT, capacity);
    return fl_system()->map_dense(capacity);
}

static void unlink_idle(FlPool *pool, FlBlock *block)
{
    *(block->newer ? &block->newer->older : &pool->newest) = block->older;
    *(block->older ? &block->older->newer : &pool->oldest) = block->newer;
    pool->idle_bytes -= block->capacity;
}

/* It is called with the lock held, and releases it early, since unmapping is slow. */
static void trim_and_unlock(FlPool *pool)
{
    /* The oldest blocks are cut off together, and stay linked from newer to older. */
    FlBlock *surplus = NULL;
    for (; pool->oldest && pool->idle_bytes > pool->keep_bytes; pool->oldest = surplus->newer) {
        surplus = pool->oldest;
        pool->idle_bytes -= surplus->capacity;
    }
    *(pool->oldest ? &pool->oldest->older : &pool->newest) = NULL;
    bool unused = pool->references == 0;
    unlock_pools();

    while (surplus) {
        FlBlock *block = surplus;
        surplus = block->older;
        if (block->capacity < MAPPED_SIZE)
            free(block->data);
        else
            munmap(block->data, block->capacity);
        free(block);
    }
    if (unused)
        free(pool);
}

FlPool *fl_pool_new(void)
{
    FlPool *pool = calloc(1, sizeof *pool);
    if (pool)
        pool->references = 1;
    return pool;
}

void fl_pool_keep(FlPool *pool, size_t bytes)
{
    lock_pools();
    pool->keep_bytes = bytes;
    trim_and_unlock(pool);
}

size_t fl_pool_idle_bytes(FlPool *pool)
{
    lock_pools();
    size_t bytes = pool->idle_bytes;
    unlock_pools();
    return bytes;
}

void fl_pool_close(FlPool *pool)
{
    lock_pools();
    pool->keep_bytes = 0;
    pool->references--;
    trim_and_unlock(pool);
}

FlBlock *fl_pool_take(FlPool *pool, size_t size)
{
    if (size > SIZE_MAX / 32)
        return NULL;
    size_t capacity = capacity_for(size);
    lock_pools();
    /* A somewhat larger block will do, as for an epoch's short last batch. */
    FlBlock *block = pool->newest;
    while (block && (block->capacity < capacity || block->capacity > 2 * capacity))
        block = block->older;
    if (block)
        unlink_idle(pool, block);
    pool->references++;
    unlock_pools();

    if (!block) {
        block = malloc(sizeof *block);
        void *data = block ? allocate(capacity) : NULL;
        if (!data) {
            free(block);
            lock_pools();
            pool->references--;
            trim_and_unlock(pool);
            return NULL;
        }
        *block = (FlBlock){.data = data, .capacity = capacity, .pool = pool};
    }
    atomic_store(&block->references, 1);
    return block;
}

FlBlock *fl_block_over(void *data)
{
    FlBlock *block = malloc(sizeof *block);
    if (block)
        *block = (FlBlock){.data = data, .references = 1};
    return block;
}

bool fl_block_is_shared(const FlBlock *block)
{
    return atomic_load(&block->references) > 1;
}

void *fl_block_data(const FlBlock *block)
{
    return block->data;
}

FlBlock *fl_block_retain(FlBlock *block)
{
    atomic_fetch_add(&block->references, 1);
    return block;
}

void fl_block_release(FlBlock *block)
{
    if (!block || atomic_fetch_sub(&block->references, 1) != 1)
        return;
    FlPool *pool = block->pool;
    if (!pool) {
        free(block);
        return;
    }
    lock_pools();
    block->newer = NULL;
    block->older = pool->newest;
    *(pool->newest ? &pool->newest->newer : &pool->oldest) = block;
    pool->newest = block;
    pool->idle_bytes += block->capacity;
    pool->references--;
    trim_and_unlock(pool);
}
