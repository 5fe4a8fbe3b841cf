/* Keeps values in memory that never move, change or go, so readers use them where they lie. The
 * store's own memory will not do: it checks and copies the whole of a value at each read.
 *
 * There is no lock, so any thread may call at any time, in a forked child too. */
#ifndef FL_ENGINE_CACHE_HEAP_H
#define FL_ENGINE_CACHE_HEAP_H

#include <stdbool.h>

#include "base/hash.h"

typedef struct FlHeap FlHeap;

/* Allocates only a small table, and returns NULL if that fails. Memory for values is mapped as they
 * arrive. Once the process has none to spare, the heap counts as full. */
FlHeap *fl_heap_new(size_t budget);
void fl_heap_free(FlHeap *heap);

/* Returns how much of the budget is used, the heap's own table included. */
size_t fl_heap_used(const FlHeap *heap);
bool fl_heap_has_room(const FlHeap *heap, uint64_t size);

/* Returns memory for a value, or NULL if the heap is full. It is aligned to FL_SLACK, and has as
 * many spare bytes after it. */
uint8_t *fl_heap_take(FlHeap *heap, uint64_t size);
/* Lets readers find the value that was written there. */
void fl_heap_publish(FlHeap *heap, FlHash key, uint8_t *value);

const uint8_t *fl_heap_find(const FlHeap *heap, FlHash key, size_t *size);

#endif
