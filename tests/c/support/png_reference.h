/* Writes and reads PNG files through libpng, which our decoder is compared with. */
#ifndef TESTS_SUPPORT_PNG_REFERENCE_H
#define TESTS_SUPPORT_PNG_REFERENCE_H

#include "codec/bytes.h"
#include "codec/decoder.h"
#include "support/random.h"

typedef struct PngRecipe {
    int width, height;
    int kind; /* It numbers the pairs of colour type and bit depth. */
    bool interlaced;
    int level, strategy, memory_level; /* These are zlib's. */
    int flush_rows;                    /* With 0 there is no flush. */
    int chunk_size;
} PngRecipe;

enum { PNG_KINDS = 15, PNG_KIND_RGB = 5 };

PngRecipe random_png_recipe(Random *random, int width, int height);

/* Makes a picture with repeats and noise, and gives each row a random filter. The caller frees the
 * data. */
FlBytes write_png(const PngRecipe *recipe, Random *random);

/* Gives what our decoder should in the mode RGB or labels, with 16-bit grey scaled. Fails the test
 * if libpng refuses the file. */
FlImage read_png_with_libpng(FlBytes file, FlColorMode mode, FlArena *arena);

#endif
