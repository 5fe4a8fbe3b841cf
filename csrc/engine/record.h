/* A record is all that the engine knows about one sample. Everything in it is borrowed. */
#ifndef FL_ENGINE_RECORD_H
#define FL_ENGINE_RECORD_H

#include "codec/decoder.h"
#include "engine/cache/cache.h"
#include "io/range.h"
#include "ops/program.h"

/* A recipe says how the samples of one dataset are decoded and transformed. */
typedef struct FlRecipe {
    FlNode program;
    FlDecodeOptions decode;
    bool draft;
    bool draws_one_key; /* Given twisters, it takes only a key for the hash from torch's. */
    FlCache *cache;     /* It may be NULL, and always is with `draft`. */
    FlHash cache_key;   /* It is from fl_recipe_key. */
} FlRecipe;

typedef enum FlFieldKind {
    FL_FIELD_ABSENT,
    FL_FIELD_FILE,
    FL_FIELD_RANGE,
    FL_FIELD_BYTES,
    FL_FIELD_PIXELS,
} FlFieldKind;

/* Describes values anywhere in memory: uint8, or four bytes each (float32, or int32 in a mask). */
typedef struct FlPixels {
    const uint8_t *data;
    int width, height, channels, depth;
    ptrdiff_t row_stride, pixel_stride, channel_stride;
} FlPixels;

typedef struct FlField {
    FlFieldKind kind;
    union {
        const char *path;
        FlRange range;
        struct {
            const uint8_t *data;
            size_t size;
            /* They may be mapped from a file, so that touching them waits for storage. */
            bool may_be_mapped;
        } bytes;
        FlPixels pixels;
    };
} FlField;

static inline bool fl_field_is_encoded(const FlField *field)
{
    return field->kind != FL_FIELD_ABSENT && field->kind != FL_FIELD_PIXELS;
}

typedef struct FlRecord {
    const FlRecipe *recipe;
    FlRandom random;
    FlField image, mask;
    const float *boxes; /* These are XYXY. */
    int box_count;
    /* A parked sample keeps the cache key of its files here. It is all zeros for any other
     * sample. */
    FlHash cache_key;
} FlRecord;

/* Gives a parked sample the pixels that Python decoded for it. */
static inline void fl_record_resume(FlRecord *parked, const FlRecord *decoded)
{
    FlHash cache_key = parked->cache_key;
    *parked = *decoded;
    parked->cache_key = cache_key;
}

#endif
