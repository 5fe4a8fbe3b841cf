/* Makes cache keys, which change with whatever could change the kept pixels. */
#ifndef FL_ENGINE_CACHE_KEY_H
#define FL_ENGINE_CACHE_KEY_H

#include "engine/record.h"

/* Returns the part of the key that all of a recipe's samples share. `settings` describes what only
 * Python knows, such as Pillow's version. */
FlHash fl_recipe_key(const FlRecipe *recipe, const void *settings, size_t size);

/* Returns a sample's key, or all zeros if the sample must not be cached or would gain nothing. A
 * file is identified by its name and status, and data in memory by its content. Call this before
 * reading the file. */
FlHash fl_record_key(const FlRecord *record, FlArena *arena);

static inline bool fl_is_key(FlHash key)
{
    return key.low || key.high;
}

#endif
