/* A weight is split into a signed low half and a high part. The high part fits a byte, and its sum
 * an int16, so vpmaddubsw applies it to two taps of sixteen outputs at once. The low half takes one
 * vpmaddwd for the even outputs and one for the odd; only the top halves of those sums matter. */
#include "ops/kernels/resize_passes.h"

#if FL_X86
#include <immintrin.h>

#include "base/numeric.h"

#define KERNEL FL_TARGET_AVX2 static FL_ALWAYS_INLINE

enum { GROUP = 16, VECTORS = 2 };

/* Two taps of a group of outputs, side by side in each element. A group's pairs follow each other.
 */
typedef struct Pair {
    _Alignas(32) int32_t low[2][GROUP / 2]; /* of the even outputs, and of the odd */
    int16_t high[GROUP];
} Pair;

typedef struct Parts {
    __m256i even, odd, high;
} Parts;

static int pairs_of(const FlTaps *taps)
{
    return (taps->taps + 1) / 2;
}

static int groups_of(const FlTaps *taps)
{
    return (taps->count + GROUP - 1) / GROUP;
}

/* One tap of eight outputs. Those beyond the last get whatever follows, or slack. */
KERNEL __m256i load_weights(const FlTaps *taps, int tap, int output)
{
    if (tap >= taps->taps)
        return _mm256_setzero_si256();
    return _mm256_loadu_si256((const __m256i *)(taps->fixed + (size_t)tap * taps->count + output));
}

KERNEL __m256i in_order(__m256i packed)
{
    return _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0));
}

FL_TARGET_AVX2 static const Pair *pack_weights(const FlTaps *taps, FlArena *arena)
{
    int pairs = pairs_of(taps);
    Pair *packed = fl_arena_alloc(arena, sizeof *packed * pairs * groups_of(taps)), *pair = packed;
    if (!packed)
        return NULL;
    const __m256i bias = _mm256_set1_epi32(0x8000);
    for (int x = 0; x < taps->count; x += GROUP) {
        for (int p = 0; p < pairs; p++, pair++) {
            __m256 low[2];
            __m256i high[2];
            for (int half = 0; half < 2; half++) {
                __m256i a = load_weights(taps, 2 * p, x + 8 * half);
                __m256i b = load_weights(taps, 2 * p + 1, x + 8 * half);
                low[half] = (__m256)_mm256_blend_epi16(a, _mm256_slli_epi32(b, 16), 0xaa);
                a = _mm256_srli_epi32(_mm256_slli_epi32(_mm256_add_epi32(a, bias), 8), 24);
                b = _mm256_srli_epi32(_mm256_slli_epi32(_mm256_add_epi32(b, bias), 8), 24);
                high[half] = _mm256_or_si256(a, _mm256_slli_epi32(b, 8));
            }
            __m256 even = _mm256_shuffle_ps(low[0], low[1], _MM_SHUFFLE(2, 0, 2, 0));
            __m256 odd = _mm256_shuffle_ps(low[0], low[1], _MM_SHUFFLE(3, 1, 3, 1));
            _mm256_store_si256((__m256i *)pair->low[0], in_order((__m256i)even));
            _mm256_store_si256((__m256i *)pair->low[1], in_order((__m256i)odd));
            _mm256_store_si256((__m256i *)pair->high,
                               in_order(_mm256_packus_epi32(high[0], high[1])));
        }
    }
    return packed;
}

/* `inputs` holds two taps' bytes for each of sixteen outputs. */
KERNEL void add_pair(Parts *sums, __m256i inputs, Parts weights)
{
    const __m256i evens = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13, -1));
    const __m256i odds = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(2, -1, 3, -1, 6, -1, 7, -1, 10, -1, 11, -1, 14, -1, 15, -1));
    sums->even = _mm256_add_epi32(
        sums->even, _mm256_madd_epi16(_mm256_shuffle_epi8(inputs, evens), weights.even));
    sums->odd = _mm256_add_epi32(sums->odd,
                                 _mm256_madd_epi16(_mm256_shuffle_epi8(inputs, odds), weights.odd));
    sums->high = _mm256_add_epi16(sums->high, _mm256_maddubs_epi16(inputs, weights.high));
}

/* Each 128-bit lane gets eight levels from each vector. */
KERNEL __m256i finish(const Parts sums[VECTORS])
{
    const __m256i unit = _mm256_set1_epi16(1 << (15 - (FL_WEIGHT_BITS - 16)));
    __m256i levels[VECTORS];
    for (int i = 0; i < VECTORS; i++) {
        __m256i carry = _mm256_blend_epi16(_mm256_srli_epi32(sums[i].even, 16), sums[i].odd, 0xaa);
        levels[i] = _mm256_mulhrs_epi16(_mm256_add_epi16(sums[i].high, carry), unit);
    }
    return _mm256_packus_epi16(levels[0], levels[1]);
}

/* ---- Down: 32 columns at a time ---- */

KERNEL Parts weights_of_output(const Pair *pair, unsigned output)
{
    __m256i low = _mm256_set1_epi32(pair->low[output % 2][output / 2]);
    return (Parts){low, low, _mm256_set1_epi16(pair->high[output])};
}

KERNEL void add_rows(Parts sums[VECTORS], const uint8_t *in, ptrdiff_t stride, Parts weights)
{
    __m256i a = _mm256_loadu_si256((const __m256i *)in);
    __m256i b = _mm256_loadu_si256((const __m256i *)(in + stride));
    add_pair(&sums[0], _mm256_unpacklo_epi8(a, b), weights);
    add_pair(&sums[1], _mm256_unpackhi_epi8(a, b), weights);
}

KERNEL void down_with(int pairs, FlTaps taps, const Pair *packed, FlImage source, FlImage result)
{
    int last = pairs - 1;
    /* An odd last tap is paired with itself, at no weight. */
    ptrdiff_t stride = source.stride, last_stride = taps.taps % 2 ? 0 : stride;
    for (int c = 0; c < source.channels; c++) {
        for (unsigned y = 0; y < (unsigned)taps.count; y++) {
            const Pair *pair = packed + (size_t)(y / GROUP) * pairs;
            const uint8_t *in = fl_image_row(&source, c, taps.first[y]);
            uint8_t *restrict out = fl_image_row(&result, c, y);
            Parts first_weights = weights_of_output(pair, y % GROUP);
            Parts last_weights = weights_of_output(pair + last, y % GROUP);
            for (int x = 0; x < result.width; x += 32) {
                Parts sums[VECTORS] = {0};
                add_rows(sums, in + x + 2 * last * stride, last_stride, last_weights);
                if (last > 0)
                    add_rows(sums, in + x, stride, first_weights);
                for (int p = 1; p < last; p++)
                    add_rows(sums, in + x + 2 * p * stride, stride,
                             weights_of_output(pair + p, y % GROUP));
                _mm256_store_si256((__m256i *)(out + x), finish(sums));
            }
        }
    }
}

FL_TARGET_AVX2 static void down(const FlTaps *taps, const void *packed, const FlImage *source,
                                const FlImage *result)
{
    int pairs = pairs_of(taps);
    if (pairs == 1)
        down_with(1, *taps, packed, *source, *result);
    else if (pairs == 2)
        down_with(2, *taps, packed, *source, *result);
    else if (pairs == 3)
        down_with(3, *taps, packed, *source, *result);
    else
        down_with(pairs, *taps, packed, *source, *result);
}

bool fl_resize_down_avx2(const FlTaps *taps, const FlImage *source, const FlImage *result,
                         FlArena *arena)
{
    const Pair *packed = pack_weights(taps, arena);
    if (packed)
        down(taps, packed, source, result);
    return packed != NULL;
}

/* ---- Across: a group of columns in two rows at a time ---- */

/* Each half of a group reads sixteen bytes, in which its outputs' first two taps have places. */
typedef struct Places {
    _Alignas(32) uint16_t of_taps[GROUP];
    int start[2];
} Places;

/* False if some taps lie beyond those bytes. */
static bool place_taps(const FlTaps *taps, Places *places)
{
    int last = taps->count - 1;
    for (int x = 0; x < taps->count; x += GROUP, places++) {
        for (int half = 0; half < 2; half++) {
            int start = places->start[half] = taps->first[fl_min(x + 8 * half, last)];
            if (taps->first[fl_min(x + 8 * half + 7, last)] - start > 16 - 2)
                return false;
            for (int i = 8 * half; i < 8 * half + 8; i++)
                places->of_taps[i] = (taps->first[fl_min(x + i, last)] - start) * 0x101 + 0x100;
        }
    }
    return true;
}

KERNEL Parts weights_of_group(const Pair *pair)
{
    return (Parts){_mm256_load_si256((const __m256i *)pair->low[0]),
                   _mm256_load_si256((const __m256i *)pair->low[1]),
                   _mm256_load_si256((const __m256i *)pair->high)};
}

KERNEL void across_with(int pairs, FlTaps taps, const Pair *packed, const Places *all_places,
                        FlImage source, FlImage result)
{
    for (int c = 0; c < source.channels; c++) {
        for (int y = 0; y < source.height; y += VECTORS) {
            int next = fl_min(y + 1, source.height - 1);
            const uint8_t *in[VECTORS] = {fl_image_row(&source, c, y),
                                          fl_image_row(&source, c, next)};
            uint8_t *out[VECTORS] = {fl_image_row(&result, c, y), fl_image_row(&result, c, next)};
            const Pair *pair = packed;
            const Places *places = all_places;
            for (int x = 0; x < taps.count; x += GROUP, places++) {
                Parts sums[VECTORS] = {0};
                __m256i of_taps = _mm256_load_si256((const __m256i *)places->of_taps);
                for (int p = 0; p < pairs; p++, pair++) {
                    for (int i = 0; i < VECTORS; i++) {
                        __m256i bytes = _mm256_loadu2_m128i(
                            (const __m128i *)(in[i] + places->start[1] + 2 * p),
                            (const __m128i *)(in[i] + places->start[0] + 2 * p));
                        add_pair(&sums[i], _mm256_shuffle_epi8(bytes, of_taps),
                                 weights_of_group(pair));
                    }
                }
                _mm256_storeu2_m128i((__m128i *)(out[1] + x), (__m128i *)(out[0] + x),
                                     in_order(finish(sums)));
            }
        }
    }
}

FL_TARGET_AVX2 bool fl_resize_across_avx2(const FlTaps *taps, const FlImage *source,
                                          const FlImage *result, FlArena *arena)
{
    const Pair *packed = pack_weights(taps, arena);
    Places *places = fl_arena_alloc(arena, sizeof *places * groups_of(taps));
    if (!packed || !places)
        return false;
    if (!place_taps(taps, places))
        return fl_resize_transposed(down, taps, packed, source, result, arena);
    int pairs = pairs_of(taps);
    if (pairs == 1)
        across_with(1, *taps, packed, places, *source, *result);
    else if (pairs == 2)
        across_with(2, *taps, packed, places, *source, *result);
    else if (pairs == 3)
        across_with(3, *taps, packed, places, *source, *result);
    else
        across_with(pairs, *taps, packed, places, *source, *result);
    return true;
}
#endif
