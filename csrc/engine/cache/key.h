/* Cache keys, which change with whatever could change the kept pixels. */
#ifndef FL_ENGINE_CACHE_KEY_H
#define FL_ENGINE_CACHE_KEY_H

#include "engine/record.h"

/* The part that a recipe's samples share. `settings` stands for what only Python knows. */
FlHash fl_recipe_key(const FlRecipe *recipe, const void *settings, size_t size);

/* A file counts by its name and status, and what is in memory by its content. Call it before
 * reading. All zeros for a sample that must not be cached, or gains nothing. */
FlHash fl_record_key(const FlRecord *record, FlArena *arena);

static inline bool fl_is_key(FlHash key)
{
    return key.low || key.high;
}

#endif
