/* Undoes PNG's filters, a group of rows at a time. */
#ifndef FL_CODEC_PNG_UNFILTER_H
#define FL_CODEC_PNG_UNFILTER_H

#include <stddef.h>
#include <stdint.h>

enum { FL_PNG_NONE, FL_PNG_SUB, FL_PNG_UP, FL_PNG_AVERAGE, FL_PNG_PAETH, FL_PNG_FILTERS };
enum {
    FL_PNG_GROUP = 16,
    FL_PNG_MAX_PIXEL_SIZE = 8,
    /* This many zeros come before each row, and stay zeros. As many other bytes after each row may
     * be overwritten. */
    FL_PNG_MARGIN = (FL_PNG_GROUP + 2) * FL_PNG_MAX_PIXEL_SIZE,
};

/* The row before `first` is already unfiltered. One more row, with its margins, follows the last;
 * it is left as it is. */
typedef struct FlPngGroup {
    uint8_t *first;
    size_t stride;
    size_t size;    /* This many bytes of each row are unfiltered. */
    int pixel_size; /* It counts bytes, and is 1 for smaller pixels. */
    int count;      /* It is from 1 to FL_PNG_GROUP. */
    uint8_t filters[FL_PNG_GROUP];
} FlPngGroup;

/* Works in place. */
void fl_png_unfilter(const FlPngGroup *group);

void fl_png_unfilter_avx2(const FlPngGroup *group);
void fl_png_unfilter_neon(const FlPngGroup *group);

#endif
