/* A PNG's index says that the whole file is sound, and lists its restart points. The state at each
 * point is a value of its own, so that a crop reads only one. docs/internals/stored-formats.md has
 * the layouts. */
#ifndef FL_CODEC_PNG_INDEX_H
#define FL_CODEC_PNG_INDEX_H

#include "base/status.h"
#include "codec/png/rows.h"
#include "io/store.h"

typedef struct FlPngIndex {
    FlStore *store;
    FlHash key;
    const FlPngLayout *layout;
} FlPngIndex;

/* Returns whether an index is worth its look-up. */
bool fl_png_is_indexable(const FlPngLayout *layout);
FlHash fl_png_index_key(FlBytes file);
/* Returns the key of the state at the restart point with this bit position. */
FlHash fl_png_state_key(FlHash index_key, uint64_t bit);
bool fl_png_index_exists(const FlPngIndex *index, FlArena *arena);

/* Prepares `rows` for the first `columns` pixels of the rows from `top` up to `end`. The next row
 * read is `top` or one above it. Declines if a value is missing from the store, or does not fit. */
FlStatus fl_png_index_seek(const FlPngIndex *index, int top, int end, int columns,
                           FlInflater *inflater, FlPngRows *rows, FlArena *arena);

/* Collects restart points while a file is read from its start. It lives in the arena. */
typedef struct FlPngIndexer FlPngIndexer;

/* Returns NULL when out of memory. */
FlPngIndexer *fl_png_indexer_new(const FlPngIndex *index, FlArena *arena);
/* Returns the watch for the inflater, or NULL if the image is too small for restart points. With a
 * watch, every group is to be read in its full width and then noted. */
FlInflateWatch *fl_png_indexer_watch(FlPngIndexer *indexer);
void fl_png_indexer_note(FlPngIndexer *indexer, const FlPngRows *rows);
/* Stores the index of a file that has proved sound. */
void fl_png_indexer_save(const FlPngIndexer *indexer);

#endif
