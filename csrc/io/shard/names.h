/* Numbers strings from 0, in the order in which they are first seen. */
#ifndef FL_IO_SHARD_NAMES_H
#define FL_IO_SHARD_NAMES_H

#include "io/buffer.h"

#define FL_NO_NAME UINT32_MAX

/* All zeros is an empty set. */
typedef struct FlNames {
    uint32_t count;
    FlBuffer text, items;
    /* The table uses open addressing. Each cell is a name's number plus one, or 0. */
    uint32_t *table;
    size_t table_size;
} FlNames;

/* These return FL_NO_NAME if the name is not there, or if there is no memory to add it. */
uint32_t fl_names_find(const FlNames *names, const void *text, size_t size);
uint32_t fl_names_add(FlNames *names, const void *text, size_t size);

const char *fl_names_text(const FlNames *names, uint32_t number, size_t *size);

/* Points at a number that the owner keeps with each name. It starts as FL_NO_NAME. Adding may move
 * it. */
uint32_t *fl_names_note(FlNames *names, uint32_t number);

void fl_names_free(FlNames *names);

#endif
