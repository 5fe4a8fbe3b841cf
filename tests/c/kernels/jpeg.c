#include <string.h>

#include "base/numeric.h"
#include "codec/jpeg/block.h"
#include "codec/jpeg/kernels.h"
#include "kernels/harness.h"

/* Bytes as in entropy-coded data, with `special` in 256 being 0xff. */
static uint8_t *coded_bytes(Trial *trial, int size, int special, bool markers)
{
    uint8_t *bytes = trial_buffer(trial, size + 1 + FL_SLACK, 1);
    for (int i = 0; i <= size; i++) {
        bytes[i] = random_int(&trial->random, 0, 255) < special
                       ? 0xff
                       : random_int(&trial->random, 0, 254);
        if (i > 0 && bytes[i - 1] == 0xff && !(markers && random_one_in(&trial->random, 20)))
            bytes[i] = 0;
    }
    return bytes;
}

KERNEL_CHECK(jpeg_unstuff, 1000)
{
    int size = random_size(&trial->random, 600), special = random_size(&trial->random, 256);
    trial_describe(trial, "%d bytes", size);
    const uint8_t *bytes = coded_bytes(trial, size, special, trial->round % 2), *in = bytes;
    uint8_t *out = trial_buffer(trial, size + FL_SLACK, 1);
    size_t made = fl_jpeg_kernels()->unstuff(&in, bytes + size, out), taken = in - bytes;
    trial_output(trial, &taken, sizeof taken);
    trial_output(trial, out, made);
}

/* Up to the limits of what is regular. */
static void regular_block(Random *random, const int16_t *quantiser, int16_t *block)
{
    int16_t terms[64] = {0};
    memset(block, 0, sizeof terms);
    int limit = random_size(random, FL_JPEG_MAX_COEFFICIENT);
    for (int count = random_size(random, 80); count > 0; count--) {
        int slot = random_int(random, 0, 63);
        block[slot] = (int16_t)(random_int(random, -limit, limit) / quantiser[slot]);
        terms[slot] = (int16_t)(block[slot] * quantiser[slot]);
        if (!fl_jpeg_samples_are_regular(terms))
            terms[slot] = block[slot] = 0;
    }
    if (!fl_jpeg_samples_are_regular(terms))
        memset(block, 0, sizeof terms);
}

static FlJpegBlockRow block_row(Trial *trial, int pairs, int side)
{
    int16_t *quantiser = trial_buffer(trial, 64 * sizeof *quantiser, 2);
    for (int i = 0; i < 64; i++)
        quantiser[i] = (int16_t)random_size(&trial->random, 40);
    int16_t *blocks = trial_buffer(trial, (size_t)pairs * 3 * 64 * sizeof *blocks, 64);
    FlJpegBlockRow row = {blocks,    64 * random_int(&trial->random, 1, 2),
                          3 * 64,    pairs,
                          quantiser, .stride = 2 * pairs * side};
    row.samples = trial_buffer(trial, row.stride * side, 1);
    for (int i = 0; i < 3 * pairs; i++)
        regular_block(&trial->random, quantiser, blocks + 64 * i);
    return row;
}

KERNEL_CHECK(jpeg_inverse_dct, 400)
{
    int number = trial->round % 4, side = 1 << number, pairs = random_size(&trial->random, 5);
    trial_describe(trial, "%d pairs of side %d", pairs, side);
    FlJpegBlockRow row = block_row(trial, pairs, side);
    fl_jpeg_kernels()->inverse_dct[number](&row);
    trial_output(trial, row.samples, row.stride * side);
}

static const uint8_t *random_row(Trial *trial, int count)
{
    uint8_t *row = trial_buffer(trial, count + FL_JPEG_ROW_SLACK, 1);
    random_fill(&trial->random, row, count);
    return row;
}

KERNEL_CHECK(jpeg_upsample, 300)
{
    int count = random_size(&trial->random, 300);
    trial_describe(trial, "%d samples", count);
    FlJpegUpsampling rows = {.count = count,
                             .even_bias = trial->round % 2 ? 8 : 4,
                             .odd_bias = trial->round % 2 ? 7 : 8};
    rows.near = random_row(trial, count + 2) + 1;
    rows.far = random_row(trial, count + 2) + 1;
    uint8_t *out = trial_buffer(trial, 2 * count + FL_JPEG_ROW_SLACK, 1);
    fl_jpeg_kernels()->upsample(&rows, out);
    trial_output(trial, out, 2 * count);
}

/* The rounds cover every pair of chroma values. */
KERNEL_CHECK(jpeg_to_rgb, 256)
{
    int count = 255 + random_size(&trial->random, 130);
    trial_describe(trial, "%d pixels", count);
    uint8_t *cb = trial_buffer(trial, fl_round_up(count, FL_SLACK), 1);
    uint8_t *cr = trial_buffer(trial, fl_round_up(count, FL_SLACK), 1);
    for (int x = 0; x < count; x++) {
        cb[x] = (uint8_t)x;
        cr[x] = (uint8_t)trial->round;
    }
    FlImage image = trial_fresh_image(trial, count, 1, 3, 1);
    fl_jpeg_kernels()->to_rgb((const uint8_t *[]){random_row(trial, count), cb, cr}, image.plane,
                              count);
    trial_output_image(trial, &image);
}

KERNEL_TIMING(jpeg)
{
    const uint8_t *bytes = coded_bytes(trial, 20000, 1, false);
    uint8_t *out = trial_buffer(trial, 20000 + FL_SLACK, 64);
    TIME(trial, "unstuff 20 kB") {
        fl_jpeg_kernels()->unstuff(&(const uint8_t *){bytes}, bytes + 20000, out);
    }
    static const char *const labels[] = {"100 blocks to 1x1", "100 blocks to 2x2",
                                         "100 blocks to 4x4", "100 blocks to 8x8"};
    for (int number = 0; number < 4; number++) {
        FlJpegBlockRow row = block_row(trial, 50, 1 << number);
        TIME(trial, labels[number]) {
            fl_jpeg_kernels()->inverse_dct[number](&row);
        }
    }
    TIME(trial, "upsample to 4096") {
        fl_jpeg_kernels()->upsample(&(FlJpegUpsampling){bytes + 1, bytes + 5000, 2048, 8, 7}, out);
    }
    TIME(trial, "4096 pixels to RGB") {
        fl_jpeg_kernels()->to_rgb((const uint8_t *[]){bytes, bytes + 5000, bytes + 10000},
                                  (uint8_t *[]){out, out + 5120, out + 10240}, 4096);
    }
}
