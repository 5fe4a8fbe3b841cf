/* The fixed-point passes are written once for both vector widths.
 *
 * A weight is split into a signed low half and a high part. The high part fits a byte, and its sum
 * an int16, so vpmaddubsw applies it to two taps of a whole group of outputs. The low half takes
 * one vpmaddwd for the even outputs and one for the odd. Only the top halves of those sums are
 * carried into the high sum, which loses only bits that the final rounding would drop.
 *
 * The including file defines AT_LEVEL, TARGET, KERNEL, Vector, the intrinsic prefix V(),
 * REPEAT_LANE, WINDOW (the bytes that one shuffle reaches), and the functions declared next. */

#include "base/numeric.h"

enum {
    GROUP = sizeof(Vector) / 2, /* A group has this many outputs. */
    NEAR_WINDOWS = sizeof(Vector) / WINDOW,
    BAND = 32, /* One group's weights serve this many rows before the next group's are loaded. */
};

/* Adds products of pairs of int16 to the int32 in `sums`. */
KERNEL Vector multiply_add(Vector sums, Vector a, Vector b);
/* Returns the top halves of the int32, alternately from `even` and `odd`. */
KERNEL Vector top_halves(Vector even, Vector odd);
/* Fills a vector with windows from `row + start[0]`, `row + start[step]`, ... */
KERNEL Vector load_windows(const uint8_t *row, const int *start, int step);
/* Picks bytes from within each window; with `far`, the later half of each from `second`. */
KERNEL Vector pick_bytes(Vector first, Vector second, Vector places, bool far);
/* Separates what packing two vectors interleaved. */
KERNEL void store_packed(Vector packed, uint8_t *first, uint8_t *second);

/* A pair is two taps of a group of outputs, side by side in each element. A group's pairs follow
 * each other. */
typedef struct Pair {
    /* The first is for the even outputs, and the second for the odd. */
    _Alignas(Vector) int32_t low[2][GROUP / 2];
    int16_t high[GROUP];
} Pair;

typedef struct Parts {
    Vector even, odd, high;
} Parts;

static size_t pairs_of(const FlTaps *taps)
{
    return (taps->taps + 1) / 2;
}

static size_t groups_of(const FlTaps *taps)
{
    return (taps->count + GROUP - 1) / GROUP;
}

/* Loads one tap of eight outputs. Those beyond the last get whatever follows, or slack. */
KERNEL __m256i load_weights(const FlTaps *taps, int tap, int output)
{
    if (tap >= taps->taps || output >= taps->count)
        return _mm256_setzero_si256();
    return _mm256_loadu_si256((const __m256i *)(taps->fixed + (size_t)tap * taps->count + output));
}

KERNEL __m256i high_part(__m256i weights)
{
    weights = _mm256_add_epi32(weights, _mm256_set1_epi32(0x8000));
    return _mm256_srli_epi32(_mm256_slli_epi32(weights, 8), 24);
}

KERNEL void store_in_order(void *out, __m256i packed)
{
    _mm256_store_si256(out, _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0)));
}

KERNEL void pack_sixteen(const FlTaps *taps, int tap, int output, Pair *pair)
{
    __m256 low[2];
    __m256i high[2];
    for (int half = 0; half < 2; half++) {
        __m256i a = load_weights(taps, tap, output + 8 * half);
        __m256i b = load_weights(taps, tap + 1, output + 8 * half);
        low[half] = (__m256)_mm256_blend_epi16(a, _mm256_slli_epi32(b, 16), 0xaa);
        high[half] = _mm256_or_si256(high_part(a), _mm256_slli_epi32(high_part(b), 8));
    }
    int at = output % GROUP;
    store_in_order(&pair->low[0][at / 2], (__m256i)_mm256_shuffle_ps(low[0], low[1], 0x88));
    store_in_order(&pair->low[1][at / 2], (__m256i)_mm256_shuffle_ps(low[0], low[1], 0xdd));
    store_in_order(&pair->high[at], _mm256_packus_epi32(high[0], high[1]));
}

TARGET static const Pair *pack_weights(const FlTaps *taps, FlArena *arena)
{
    size_t pairs = pairs_of(taps), groups = groups_of(taps);
    Pair *packed = fl_arena_alloc(arena, sizeof *packed * pairs * groups);
    for (size_t x = 0; packed && x < groups * GROUP; x += 16)
        for (size_t p = 0; p < pairs; p++)
            pack_sixteen(taps, 2 * p, x, &packed[x / GROUP * pairs + p]);
    return packed;
}

KERNEL Vector load(const void *address)
{
    Vector vector;
    memcpy(&vector, address, sizeof vector);
    return vector;
}

KERNEL void add_products(Parts *sums, Parts inputs, Parts weights, bool first)
{
    Vector high = V(maddubs_epi16)(inputs.high, weights.high);
    if (first)
        *sums = (Parts){V(madd_epi16)(inputs.even, weights.even),
                        V(madd_epi16)(inputs.odd, weights.odd), high};
    else
        *sums = (Parts){multiply_add(sums->even, inputs.even, weights.even),
                        multiply_add(sums->odd, inputs.odd, weights.odd),
                        V(add_epi16)(sums->high, high)};
}

/* `bytes` holds two taps of each output. */
KERNEL void add_pair(Parts *sums, Vector bytes, Parts weights, bool first)
{
    static const int8_t widen[2][16] = {
        {0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13, -1},
        {2, -1, 3, -1, 6, -1, 7, -1, 10, -1, 11, -1, 14, -1, 15, -1}};
    Parts inputs = {V(shuffle_epi8)(bytes, REPEAT_LANE(_mm_loadu_si128((void *)widen[0]))),
                    V(shuffle_epi8)(bytes, REPEAT_LANE(_mm_loadu_si128((void *)widen[1]))), bytes};
    add_products(sums, inputs, weights, first);
}

/* An odd last tap needs no widening: in `words`, a zero weight hides the neighbouring output. */
KERNEL void add_single(Parts *sums, Vector words, Parts weights, bool first)
{
    weights.odd = V(slli_epi32)(weights.odd, 16);
    add_products(sums, (Parts){words, words, words}, weights, first);
}

/* Rounds two groups, and packs them lane by lane. */
KERNEL Vector finish(const Parts sums[2])
{
    const Vector unit = V(set1_epi16)(1 << (15 - (FL_WEIGHT_BITS - 16)));
    Vector levels[2];
    for (int i = 0; i < 2; i++)
        levels[i] = V(mulhrs_epi16)(
            V(add_epi16)(sums[i].high, top_halves(sums[i].even, sums[i].odd)), unit);
    return V(packus_epi16)(levels[0], levels[1]);
}

/* Runs `call` with TAPS a constant for the common counts, whose weights then stay in registers. */
#define WITH_TAPS(count, call) FL_WITH_TAPS(count, count, call)

/* The vertical pass takes a vector of columns at a time. */

KERNEL Parts weights_of_output(const Pair *pair, unsigned output)
{
    Vector low = V(set1_epi32)(pair->low[output % 2][output / 2]);
    return (Parts){low, low, V(set1_epi16)(pair->high[output])};
}

KERNEL void add_rows(Parts sums[2], const uint8_t *in, ptrdiff_t stride, Parts weights, bool first)
{
    Vector a = load(in), b = load(in + stride);
    add_pair(&sums[0], V(unpacklo_epi8)(a, b), weights, first);
    add_pair(&sums[1], V(unpackhi_epi8)(a, b), weights, first);
}

KERNEL void add_row(Parts sums[2], const uint8_t *in, Parts weights, bool first)
{
    Vector a = load(in), zero = {0};
    add_single(&sums[0], V(unpacklo_epi8)(a, zero), weights, first);
    add_single(&sums[1], V(unpackhi_epi8)(a, zero), weights, first);
}

KERNEL void down_row(int taps, const Pair *restrict pairs, int first, unsigned y,
                     const FlImage *restrict source, const FlImage *restrict result)
{
    ptrdiff_t stride = source->stride;
    Parts leading = weights_of_output(pairs, y % GROUP);
    Parts second = weights_of_output(pairs + (taps > 2), y % GROUP);
    Parts last = weights_of_output(pairs + (taps - 1) / 2, y % GROUP);
    for (int c = 0; c < source->channels; c++) {
        const uint8_t *in = fl_image_row(source, c, first), *end = in + result->width;
        Vector *out = (Vector *)fl_image_row(result, c, y);
        for (; in < end; in += sizeof(Vector)) {
            Parts sums[2];
            if (taps % 2)
                add_row(sums, in + (taps - 1) * stride, last, true);
            else
                add_rows(sums, in + (taps - 2) * stride, stride, last, true);
            if (taps > 2)
                add_rows(sums, in, stride, leading, false);
            if (taps > 4)
                add_rows(sums, in + 2 * stride, stride, second, false);
            for (int p = 2; p < (taps - 1) / 2; p++)
                add_rows(sums, in + 2 * p * stride, stride, weights_of_output(pairs + p, y % GROUP),
                         false);
            *out++ = finish(sums);
        }
    }
}

TARGET static void down(const FlTaps *taps, const void *packed, const FlImage *source,
                        const FlImage *result)
{
    const FlImage in = *source, out = *result;
    const int32_t *last_tap = taps->fixed + (size_t)(taps->taps - 1) * taps->count;
    for (int y = 0; y < taps->count; y++) {
        const Pair *pairs = (const Pair *)packed + y / GROUP * pairs_of(taps);
        /* Between whole ratios, some outputs have a tap fewer. */
        int used = fl_max(taps->taps - (last_tap[y] == 0), 1);
        WITH_TAPS(used, down_row(TAPS, pairs, taps->first[y], y, &in, &out))
    }
}

TARGET bool AT_LEVEL(fl_resize_down)(const FlTaps *taps, const FlImage *source,
                                     const FlImage *result, FlArena *arena)
{
    const Pair *packed = pack_weights(taps, arena);
    if (packed)
        down(taps, packed, source, result);
    return packed != NULL;
}

/* The horizontal pass takes a group of columns in two rows at a time. */

/* A group's outputs are shared evenly among windows of the input: twice as many if they lie far
 * apart. */
typedef struct Places {
    /* It locates the first two taps within their window. */
    _Alignas(Vector) uint16_t of_taps[GROUP];
    int start[2 * NEAR_WINDOWS];
} Places;

/* Returns whether the windows move along with each pair of taps, instead of holding them all. That
 * stretches narrow windows to larger ratios, for a cheap load. */
static bool windows_move(bool far)
{
    return WINDOW == 16 && !far;
}

/* Returns false if some taps lie beyond their window. */
KERNEL bool place_taps(const FlTaps *taps, bool far, Places *places)
{
    const int windows = NEAR_WINDOWS << far, each = GROUP / windows, last = taps->count - 1;
    int last_place = WINDOW - (windows_move(far) ? 2 : taps->taps);
    for (int x = 0; x < taps->count; places++) {
        for (int w = 0; w < windows; w++, x += each) {
            const int *first = taps->first + fl_min(x, last);
            int start = places->start[w] = first[0];
            if (taps->first[fl_min(x + each - 1, last)] - start > last_place)
                return false;
            /* In picking, the second vector's windows are numbered after the first's. */
            unsigned origin = start - (far && w % 2 ? WINDOW : 0);
            for (int i = 0; i < each; i++)
                places->of_taps[w * each + i] =
                    (first[fl_min(i, last - fl_min(x, last))] - origin) * 0x101 + 0x100;
        }
    }
    return true;
}

KERNEL Parts weights_of_group(const Pair *pair)
{
    return (Parts){load(pair->low[0]), load(pair->low[1]), load(pair->high)};
}

KERNEL Vector gather_pair(const uint8_t *row, const Places *places, int tap, bool far)
{
    Vector of_taps = load(places->of_taps);
    if (windows_move(far))
        row += tap;
    else
        of_taps = V(add_epi8)(of_taps, V(set1_epi8)(tap));
    return pick_bytes(load_windows(row, places->start, 1 + far),
                      load_windows(row, places->start + far, 1 + far), of_taps, far);
}

KERNEL void across_group(int taps, bool far, const Pair *restrict pairs, Places places,
                         const uint8_t *in, ptrdiff_t in_stride, uint8_t *restrict out,
                         ptrdiff_t out_stride, int rows)
{
    int last = (taps - 1) / 2;
    Parts leading = weights_of_group(pairs), second = weights_of_group(pairs + (taps > 2));
    Parts closing = weights_of_group(pairs + last);
    for (int y = 0; y < rows; y += 2, in += 2 * in_stride, out += 2 * out_stride) {
        Parts sums[2];
        for (int i = 0; i < 2; i++) {
            const uint8_t *row = in + i * in_stride;
            Vector bytes = gather_pair(row, &places, 2 * last, far);
            if (taps % 2)
                add_single(&sums[i], bytes & V(set1_epi16)(0xff), closing, true);
            else
                add_pair(&sums[i], bytes, closing, true);
            if (taps > 2)
                add_pair(&sums[i], gather_pair(row, &places, 0, far), leading, false);
            if (taps > 4)
                add_pair(&sums[i], gather_pair(row, &places, 2, far), second, false);
        }
        for (int p = 2; p < last; p++)
            for (int i = 0; i < 2; i++)
                add_pair(&sums[i], gather_pair(in + i * in_stride, &places, 2 * p, far),
                         weights_of_group(pairs + p), false);
        store_packed(finish(sums), out, out + out_stride);
    }
}

KERNEL void across(int taps, bool far, const Pair *packed, const Places *places, FlImage source,
                   FlImage result)
{
    for (int c = 0; c < source.channels; c++) {
        for (int y = 0, rows; y < source.height; y += rows) {
            /* An odd last row is computed twice, side by side. */
            rows = fl_max(fl_min(BAND, source.height - y) & ~1, 1);
            ptrdiff_t in_stride = rows > 1 ? source.stride : 0;
            ptrdiff_t out_stride = rows > 1 ? result.stride : 0;
            for (size_t group = 0; group * GROUP < (size_t)result.width; group++)
                across_group(taps, far, packed + group * ((taps + 1) / 2), places[group],
                             fl_image_row(&source, c, y), in_stride,
                             fl_image_row(&result, c, y) + group * GROUP, out_stride, rows);
        }
    }
}

TARGET bool AT_LEVEL(fl_resize_across)(const FlTaps *taps, const FlImage *source,
                                       const FlImage *result, FlArena *arena)
{
    const Pair *packed = pack_weights(taps, arena);
    Places *places = fl_arena_alloc(arena, sizeof *places * groups_of(taps));
    if (!packed || !places)
        return false;
    if (place_taps(taps, false, places))
        WITH_TAPS(taps->taps, across(TAPS, false, packed, places, *source, *result))
    else if (place_taps(taps, true, places))
        WITH_TAPS(taps->taps, across(TAPS, true, packed, places, *source, *result))
    else
        return fl_resize_transposed(down, taps, packed, source, result, arena);
    return true;
}
