/* What the seeking JPEG decoder's tests share. Files last until the next is made. */
#ifndef TESTS_JPEG_SEEK_FIXTURE_H
#define TESTS_JPEG_SEEK_FIXTURE_H

#include "base/numeric.h"
#include "codec/jpeg/index.h"
#include "codec/jpeg/marker_codes.h"
#include "support/check.h"
#include "support/jpeg_check.h"
#include "support/sample_files.h"

#define BYTES(literal) ((FlBytes){(const uint8_t *)(literal), sizeof(literal) - 1})

extern Random random_state;
extern FlArena arena;

void run_sequential_tests(void);
void run_progressive_tests(void);

/* Describes a small colour image. */
JpegRecipe plain(JpegScript script);
FlBytes make(JpegRecipe recipe);

/* Returns the offset of such a marker, after `skipped` others. */
size_t find(FlBytes file, int marker, int skipped);
FlBytes splice_in(FlBytes file, size_t at, size_t removed, FlBytes inserted);
FlBytes with_byte(FlBytes file, size_t at, uint8_t value);
FlBytes without_jfif(FlBytes file);

FlStatus read_corner(FlBytes file, FlStore *store, bool *indexed);
bool accepts(FlBytes file);
/* The fault must be found even for a region that is far from it. */
bool declines(FlBytes file);

#endif
