#include "engine/cache/cache.h"

#include <stdlib.h>

#include "engine/cache/heap.h"
#include "io/store.h"

/* Either the heap or the store is set. */
struct FlCache {
    FlHeap *heap;
    FlStore *store;
};

FlCache *fl_cache_open(const char *folder, uint64_t budget)
{
    FlCache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    if (folder)
        cache->store =
            fl_store_open(&(FlStoreOptions){folder, .disk_bytes = budget, .keeps_used = true});
    else
        cache->heap = fl_heap_new(budget);
    if (cache->store || cache->heap)
        return cache;
    free(cache);
    return NULL;
}

void fl_cache_free(FlCache *cache)
{
    if (!cache)
        return;
    fl_heap_free(cache->heap);
    fl_store_release(cache->store);
    free(cache);
}

bool fl_cache_is_on_disk(const FlCache *cache)
{
    return cache->store != NULL;
}

size_t fl_cache_memory_used(const FlCache *cache)
{
    return cache->heap ? fl_heap_used(cache->heap) : 0;
}

bool fl_cache_get(FlCache *cache, FlHash key, FlArena *arena, FlCachedSample *cached)
{
    size_t size;
    const uint8_t *value = cache->heap ? fl_heap_find(cache->heap, key, &size)
                                       : fl_store_get(cache->store, key, arena, &size);
    return value && fl_cached_sample_parse(value, size, cached);
}

bool fl_cache_has_room(FlCache *cache, uint64_t size)
{
    return cache->heap ? fl_heap_has_room(cache->heap, size)
                       : fl_store_has_room(cache->store, size);
}

static void put_in_heap(FlHeap *heap, FlHash key, const FlCachedSample *cached)
{
    /* A sample may be drawn again, and fetched, before its first visit is over. */
    size_t size;
    if (fl_heap_find(heap, key, &size))
        return;
    uint8_t *value = fl_heap_take(heap, fl_cached_sample_size(cached));
    if (value) {
        fl_cached_sample_write(cached, value);
        fl_heap_publish(heap, key, value);
    }
}

static void put_in_store(FlStore *store, FlHash key, const FlCachedSample *cached, FlArena *arena)
{
    size_t size = fl_cached_sample_size(cached), mark = fl_arena_mark(arena);
    uint8_t *value = fl_arena_alloc(arena, size);
    if (value) {
        fl_cached_sample_write(cached, value);
        fl_store_put(store, key, value, size);
    }
    fl_arena_rewind(arena, mark);
}

void fl_cache_put(FlCache *cache, FlHash key, const FlCachedSample *cached, FlArena *arena)
{
    if (cache->heap)
        put_in_heap(cache->heap, key, cached);
    else
        put_in_store(cache->store, key, cached, arena);
}
