/* Implements fl_warp_pick and fl_warp_fetch without gathers, for either vector width.
 *
 * A block of the output sees a small window of the source. Each row of the window is loaded once,
 * and a byte shuffle hands its pixels to whichever lanes want them. Where the map shrinks so much
 * that a window is too wide, plain C takes the patch.
 *
 * The including file defines TARGET, Vector, LANES (of 32 bits), WINDOW (bytes that a shuffle can
 * choose from), Choice, and the operations on vectors. */
#include "base/numeric.h"
#include "ops/kernels/warp_job.h"

enum { MAX_WINDOW_ROWS = 32 };

typedef struct Window {
    int x, y, width, height; /* The height is 0 if the window has no spot. */
} Window;

/* Returns a byte for each lane of four vectors, counted from `origin`. It is negative where there
 * is no spot. */
static FL_ALWAYS_INLINE TARGET Vector bytes_from(const Vector *rows, int origin)
{
    Vector base = all_words(origin);
    return pack_bytes(minus(rows[0], base), minus(rows[1], base), minus(rows[2], base),
                      minus(rows[3], base));
}

/* Does the same for one vector, with each lane's byte four times over and `steps` added. */
static FL_ALWAYS_INLINE TARGET Vector spread_from(Vector spots, int origin, int steps)
{
    Vector bytes = max_signed(minus(spots, all_words(origin)), all_words(-1));
    return add_bytes(repeat_low_bytes(bytes), all_words(steps));
}

static FL_ALWAYS_INLINE TARGET Vector all_bytes(uint32_t bits)
{
    return all_words((int)((bits & 255) * 0x01010101));
}

static FL_ALWAYS_INLINE TARGET Window window_of(const Vector *x, const Vector *y, int count)
{
    /* -1 is the greatest value without a sign, and the least with one. The greatest of the others
     * is the least once taken from -2. */
    Vector low_x = x[0], low_y = y[0], high_x = x[0], high_y = y[0];
    for (int i = 1; i < count; i++) {
        low_x = min_unsigned(low_x, x[i]), low_y = min_unsigned(low_y, y[i]);
        high_x = max_signed(high_x, x[i]), high_y = max_signed(high_y, y[i]);
    }
    __m128i bounds =
        least_of_each(low_x, low_y, minus(all_words(-2), high_x), minus(all_words(-2), high_y));
    Window window = {_mm_cvtsi128_si32(bounds), _mm_extract_epi32(bounds, 1), 0, 0};
    if (window.x >= 0) {
        window.width = -1 - _mm_extract_epi32(bounds, 2) - window.x;
        window.height = -1 - _mm_extract_epi32(bounds, 3) - window.y;
    }
    return window;
}

static FL_ALWAYS_INLINE TARGET bool pick_block(const FlWarpJob *job, const FlWarpSpots *spots,
                                               int first, int left, int top, int channels)
{
    Vector x[FL_PATCH_HEIGHT], y[FL_PATCH_HEIGHT], pixels[FL_MAX_CHANNELS];
    for (int row = 0; row < FL_PATCH_HEIGHT; row++) {
        x[row] = *(const Vector *)&spots->x[row * FL_PATCH_WIDTH + first];
        y[row] = *(const Vector *)&spots->y[row * FL_PATCH_WIDTH + first];
    }
    Window window = window_of(x, y, FL_PATCH_HEIGHT);
    if (window.width > WINDOW || window.height > MAX_WINDOW_ROWS)
        return false;
    Vector columns = bytes_from(x, window.x), rows = bytes_from(y, window.y);
    for (int c = 0; c < channels; c++)
        pixels[c] = all_bytes(job->warp->fill_bits[c]);
    ptrdiff_t offset = window.y * job->source.stride + window.x;
    for (int row = 0; row < window.height; row++, offset += job->source.stride) {
        Choice chosen = zero_bytes(rows);
        for (int c = 0; c < channels; c++)
            pixels[c] = take(pixels[c], chosen, columns, job->source.plane[c] + offset);
        rows = add_bytes(rows, all_words(-1));
    }
    for (int c = 0; c < channels; c++)
        store_rows(pixels[c], fl_image_row(&job->result, c, top) + left + first,
                   job->result.stride);
    return true;
}

static FL_ALWAYS_INLINE TARGET void pick(const FlWarpJob *job, const FlWarpSpots *spots, int left,
                                         int top)
{
    bool done = job->source.depth == 1;
    for (int first = 0; done && first < FL_PATCH_WIDTH; first += LANES)
        done = job->source.channels == 1 ? pick_block(job, spots, first, left, top, 1)
                                         : pick_block(job, spots, first, left, top, 3);
    if (!done)
        fl_warp_pick(job, spots, left, top);
}

static FL_ALWAYS_INLINE TARGET bool fetch_block(const FlWarpJob *job, const FlWarpSpots *spots,
                                                int first, int tap_rows, int channels,
                                                FlWarpTaps *taps)
{
    Vector x = *(const Vector *)&spots->x[first], y = *(const Vector *)&spots->y[first];
    Window window = window_of(&x, &y, 1);
    if (window.width + 3 > WINDOW || window.height > MAX_WINDOW_ROWS)
        return false;
    Vector columns = spread_from(x, window.x, 0x03020100), rows = spread_from(y, window.y, 0);
    Vector words[FL_MAX_CHANNELS][4];
    for (int c = 0; c < channels; c++)
        for (int k = 0; k < tap_rows; k++)
            words[c][k] = all_bytes(job->warp->fill_bits[c]);
    ptrdiff_t stride = job->source.stride, offset = window.y * stride + window.x;
    for (int row = 0; row < window.height; row++, offset += stride) {
        Choice chosen = zero_bytes(rows);
#pragma GCC unroll 3
        for (int c = 0; c < channels; c++)
#pragma GCC unroll 4
            for (int k = 0; k < tap_rows; k++)
                words[c][k] =
                    take(words[c][k], chosen, columns, job->source.plane[c] + offset + k * stride);
        rows = add_bytes(rows, all_words(-1));
    }
    for (int c = 0; c < channels; c++)
        for (int k = 0; k < tap_rows; k++)
            *(Vector *)&taps->word[c][k][first] = words[c][k];
    return true;
}

static FL_ALWAYS_INLINE TARGET void fetch(const FlWarpJob *job, const FlWarpSpots *spots, int rows,
                                          FlWarpTaps *taps)
{
    bool done = true;
    for (int first = 0; done && first < FL_PATCH; first += LANES)
        done = job->source.channels == 1 ? fetch_block(job, spots, first, rows, 1, taps)
                                         : fetch_block(job, spots, first, rows, 3, taps);
    if (!done)
        fl_warp_fetch(job, spots, rows, taps);
}
