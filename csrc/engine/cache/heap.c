#include "engine/cache/heap.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/arena.h"
#include "base/cpu.h"
#include "base/memory_limits.h"
#include "base/numeric.h"
#include "base/system.h"

/* That holds a few of the smallest images that are worth keeping. */
enum { BYTES_PER_BUCKET = 16 << 10 };
/* A new chunk is this part of what the heap holds, so that few are needed and little lies idle. */
enum { CHUNK_DIVISOR = 8, LARGEST_CHUNK = 256 << 20 };

/* An entry's value follows it in memory. */
typedef struct Entry {
    alignas(FL_SLACK) FlHash key;
    size_t size;
    const struct Entry *next; /* This is the next entry in its bucket. */
} Entry;

typedef _Atomic(const Entry *) Bucket;

/* A chunk is one mapping, in which entries follow this header. */
typedef struct Chunk {
    alignas(FL_SLACK) struct Chunk *previous;
    size_t size;
    atomic_size_t used; /* It passes `size` once an entry has not fitted. */
} Chunk;

struct FlHeap {
    Bucket *buckets;
    size_t capacity, bucket_count;
    atomic_size_t used;
    _Atomic(Chunk *) newest;
    atomic_bool is_out_of_memory;
};

static void *map_sparse(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static size_t table_size(const FlHeap *heap)
{
    return fl_round_up(heap->bucket_count * sizeof(Bucket), FL_SLACK);
}

FlHeap *fl_heap_new(size_t budget)
{
    FlHeap *heap = calloc(1, sizeof *heap);
    if (!heap)
        return NULL;
    heap->bucket_count = fl_min_u64(budget, fl_memory_limit()) / BYTES_PER_BUCKET + 1;
    heap->capacity = budget < table_size(heap) ? table_size(heap) : budget;
    heap->used = table_size(heap);
    heap->buckets = map_sparse(table_size(heap));
    if (heap->buckets)
        return heap;
    free(heap);
    return NULL;
}

void fl_heap_free(FlHeap *heap)
{
    if (!heap)
        return;
    for (Chunk *chunk = heap->newest, *previous; chunk; chunk = previous) {
        previous = chunk->previous;
        munmap(chunk, chunk->size);
    }
    munmap((void *)heap->buckets, table_size(heap));
    free(heap);
}

size_t fl_heap_used(const FlHeap *heap)
{
    return atomic_load_explicit(&heap->used, memory_order_relaxed);
}

static uint64_t span_of(uint64_t size)
{
    return sizeof(Entry) + fl_round_up(size, FL_SLACK) + FL_SLACK;
}

bool fl_heap_has_room(const FlHeap *heap, uint64_t size)
{
    return !heap->is_out_of_memory && span_of(size) <= heap->capacity - fl_heap_used(heap);
}

/* Maps a chunk whose first `span` bytes are taken, for a heap that held `held` bytes before. */
static Chunk *new_chunk(const FlHeap *heap, size_t held, size_t span, Chunk *previous)
{
    size_t size = sizeof(Chunk) + span + fl_min_u64(held / CHUNK_DIVISOR, LARGEST_CHUNK);
    size = fl_min_u64(fl_round_up(size, FL_HUGE_PAGE), sizeof(Chunk) + heap->capacity - held);
    Chunk *chunk = fl_memory_can_spare(held, size) ? fl_system()->map_dense(size) : NULL;
    if (!chunk)
        return NULL;
    chunk->previous = previous;
    chunk->size = size;
    atomic_init(&chunk->used, sizeof(Chunk) + span);
    return chunk;
}

static Entry *allocate(FlHeap *heap, size_t held, size_t span)
{
    for (;;) {
        Chunk *newest = heap->newest;
        if (newest) {
            size_t start = atomic_fetch_add(&newest->used, span);
            if (start + span <= newest->size)
                return (Entry *)((uint8_t *)newest + start);
        }
        Chunk *chunk = new_chunk(heap, held, span, newest);
        if (!chunk && heap->newest == newest)
            return NULL;
        if (!chunk)
            continue;
        if (atomic_compare_exchange_strong(&heap->newest, &newest, chunk))
            return (Entry *)(chunk + 1);
        munmap(chunk, chunk->size); /* Another thread has added a chunk meanwhile. */
    }
}

uint8_t *fl_heap_take(FlHeap *heap, uint64_t size)
{
    size_t held = fl_heap_used(heap), span = span_of(size);
    do {
        if (heap->is_out_of_memory || span > heap->capacity - held)
            return NULL;
    } while (!atomic_compare_exchange_weak(&heap->used, &held, held + span));
    Entry *entry = allocate(heap, held, span);
    if (!entry) {
        heap->is_out_of_memory = true;
        heap->used -= span;
        return NULL;
    }
    entry->size = size;
    return (uint8_t *)(entry + 1);
}

static Bucket *bucket_of(const FlHeap *heap, FlHash key)
{
    return heap->buckets + key.low % heap->bucket_count;
}

void fl_heap_publish(FlHeap *heap, FlHash key, uint8_t *value)
{
    Entry *entry = (Entry *)value - 1;
    Bucket *bucket = bucket_of(heap, key);
    entry->key = key;
    entry->next = atomic_load(bucket);
    while (!atomic_compare_exchange_weak(bucket, &entry->next, entry))
        ;
}

const uint8_t *fl_heap_find(const FlHeap *heap, FlHash key, size_t *size)
{
    for (const Entry *entry = atomic_load(bucket_of(heap, key)); entry; entry = entry->next) {
        if (fl_hash_equals(entry->key, key)) {
            *size = entry->size;
            return (const uint8_t *)(entry + 1);
        }
    }
    return NULL;
}
