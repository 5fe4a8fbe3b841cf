#include "engine/cache/heap.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/arena.h"
#include "base/cpu.h"
#include "base/numeric.h"

enum { BYTES_PER_BUCKET = 16 << 10 }; /* a few of the smallest images that are worth keeping */

/* Its value follows it. */
typedef struct Entry {
    alignas(FL_SLACK) FlHash key;
    size_t size;
    const struct Entry *next; /* in its bucket */
} Entry;

typedef _Atomic(const Entry *) Bucket;

/* One mapping holds the buckets, and then the entries. */
struct FlHeap {
    uint8_t *base;
    size_t capacity, bucket_count;
    atomic_size_t used;
};

FlHeap *fl_heap_new(size_t budget)
{
    FlHeap *heap = calloc(1, sizeof *heap);
    if (!heap)
        return NULL;
    heap->bucket_count = budget / BYTES_PER_BUCKET + 1;
    size_t table_size = fl_round_up(heap->bucket_count * sizeof(Bucket), FL_SLACK);
    heap->capacity = budget < table_size ? table_size : budget;
    heap->used = table_size;
    heap->base = mmap(NULL, heap->capacity, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (heap->base == MAP_FAILED) {
        free(heap);
        return NULL;
    }
    /* Huge pages spare faults while it fills, and page tables at a fork. They would make a small
     * dataset pay for the whole table, which is touched here and there. */
    size_t entries = fl_round_up(table_size, FL_HUGE_PAGE);
    if (entries < heap->capacity)
        madvise(heap->base + entries, heap->capacity - entries, MADV_HUGEPAGE);
    return heap;
}

void fl_heap_free(FlHeap *heap)
{
    if (heap)
        munmap(heap->base, heap->capacity);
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
    return span_of(size) <= heap->capacity - fl_heap_used(heap);
}

uint8_t *fl_heap_take(FlHeap *heap, uint64_t size)
{
    size_t start = fl_heap_used(heap);
    do {
        if (span_of(size) > heap->capacity - start)
            return NULL;
    } while (!atomic_compare_exchange_weak(&heap->used, &start, start + span_of(size)));
    Entry *entry = (Entry *)(heap->base + start);
    entry->size = size;
    return (uint8_t *)(entry + 1);
}

static Bucket *bucket_of(const FlHeap *heap, FlHash key)
{
    return (Bucket *)heap->base + key.low % heap->bucket_count;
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
