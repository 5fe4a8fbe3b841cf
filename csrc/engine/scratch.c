#include "engine/scratch.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_key_t key;
static bool has_key;

static void free_scratch(void *pointer)
{
    FlScratch *scratch = pointer;
    fl_decoder_free(scratch->image_decoder);
    fl_decoder_free(scratch->mask_decoder);
    fl_jpeg_seeker_free(scratch->seeker);
    fl_arena_free(&scratch->arena);
    free(scratch);
}

__attribute__((constructor)) static void create_key(void)
{
    has_key = pthread_key_create(&key, free_scratch) == 0;
}

FlScratch *fl_scratch(void)
{
    if (!has_key)
        return NULL;
    FlScratch *scratch = pthread_getspecific(key);
    if (scratch) {
        fl_arena_reset(&scratch->arena);
        return scratch;
    }
    scratch = calloc(1, sizeof *scratch);
    if (!scratch)
        return NULL;
    scratch->image_decoder = fl_decoder_new();
    scratch->mask_decoder = fl_decoder_new();
    if (scratch->image_decoder && scratch->mask_decoder && pthread_setspecific(key, scratch) == 0)
        return scratch;
    free_scratch(scratch);
    return NULL;
}
