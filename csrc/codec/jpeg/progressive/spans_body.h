/* The span decoders, to be compiled once for each instruction level.
 *
 * Each symbol depends on the one before it, so these loops wait more than they compute. They look
 * a symbol up in what is left of the window before it, and meanwhile load its own window. */
#ifndef FL_CODEC_JPEG_PROGRESSIVE_SPANS_BODY_H
#define FL_CODEC_JPEG_PROGRESSIVE_SPANS_BODY_H

#include <stdlib.h>

#include "base/numeric.h"
#include "codec/jpeg/block.h"
#include "codec/jpeg/index.h"
#include "codec/jpeg/progressive/spans.h"

#define UNLIKELY(condition) __builtin_expect(condition, 0)

enum {
    WINDOW_BITS = 57,
    /* A refinement's code and sign, this many corrections and the next look-up fit one window. */
    FEW_CORRECTIONS = WINDOW_BITS - 17 - FL_JPEG_LOOKUP_BITS,
    NO_ZERO = 0xff,
};

/* For each byte, these give the numbers of its set bits, a byte each, and their count. */
extern const uint64_t fl_jpeg_set_bits[256];
extern const uint8_t fl_jpeg_bit_counts[256];

extern const FlJpegSpanKernels fl_jpeg_span_kernels_avx2;

/* Moves away from zero, by `step`, those coefficients of `mask` whose correction is set. The last
 * coefficient has the lowest bit of `corrections`. */
typedef void Correct(int16_t *block, uint64_t mask, uint64_t corrections, int step);

typedef struct Bits {
    const uint8_t *bytes;
    size_t position;
    uint64_t ahead; /* It starts with at least FL_JPEG_LOOKUP_BITS bits from the position. */
} Bits;

static FL_ALWAYS_INLINE Bits bits_at(const uint8_t *bytes, size_t position)
{
    return (Bits){bytes, position, fl_jpeg_window(bytes, position)};
}

/* Returns the next symbol, or 0 if there is no regular one. `window` then starts with it. */
static FL_ALWAYS_INLINE FlJpegSymbol take_symbol(Bits *bits, const FlJpegScanTable *table,
                                                 uint64_t *window)
{
    FlJpegSymbol symbol = table->lookup[bits->ahead >> (64 - FL_JPEG_LOOKUP_BITS)];
    *window = fl_jpeg_window(bits->bytes, bits->position);
    if (UNLIKELY(!symbol))
        symbol = fl_jpeg_search_symbol(&table->codes, *window);
    bits->position += fl_jpeg_symbol_length(symbol);
    bits->ahead = *window << fl_jpeg_symbol_length(symbol);
    return symbol;
}

/* Appends the first `count` bits of a window, which may be none, to `number`. */
static FL_ALWAYS_INLINE uint64_t append(uint64_t number, uint64_t window, unsigned count)
{
    return number << count | window >> 1 >> (63 - count);
}

/* Takes up to 63 bits, and appends them to `number`. */
static FL_ALWAYS_INLINE uint64_t take_bits(Bits *bits, uint64_t number, unsigned count)
{
    size_t position = bits->position;
    *bits = bits_at(bits->bytes, position + count);
    if (UNLIKELY(count > WINDOW_BITS)) {
        number = append(number, fl_jpeg_window(bits->bytes, position), 32);
        position += 32;
        count -= 32;
    }
    return append(number, fl_jpeg_window(bits->bytes, position), count);
}

static FL_ALWAYS_INLINE int16_t *unit_of(const FlJpegSpan *span, int i)
{
    return span->blocks + (i >> 1) * (span->steps[0] + span->steps[1]) + (i & 1) * span->steps[0];
}

static FL_ALWAYS_INLINE bool decode_dc_first(const FlJpegSpan *span, FlJpegCursor *cursor)
{
    const FlJpegScan *scan = span->scan;
    Bits bits = bits_at(scan->stream.bytes, cursor->position);
    int scale = 1 << scan->low_bit;
    int lowest = FL_JPEG_MIN_DC >> scan->low_bit, highest = FL_JPEG_MAX_DC >> scan->low_bit;
    for (int i = 0; i < span->units; i++) {
        int16_t *unit = span->blocks ? unit_of(span, i) : NULL;
        for (int j = 0; j < scan->unit_blocks; j++) {
            const FlJpegUnitBlock *block = &scan->block[j];
            uint64_t window;
            FlJpegSymbol symbol = take_symbol(&bits, block->table, &window);
            int dc = cursor->dc[block->component] + fl_jpeg_symbol_value(symbol, window);
            if (!symbol || dc < lowest || dc > highest)
                return false;
            cursor->dc[block->component] = (int16_t)dc;
            if (unit)
                unit[block->place * 64] = (int16_t)(dc * scale);
        }
        if (bits.position > scan->stream.bits)
            return false;
    }
    cursor->position = (uint32_t)bits.position;
    return true;
}

static FL_ALWAYS_INLINE bool decode_dc_refinement(const FlJpegSpan *span, FlJpegCursor *cursor)
{
    const FlJpegScan *scan = span->scan;
    size_t position = cursor->position;
    cursor->position += span->units * scan->unit_blocks;
    if (cursor->position > scan->stream.bits)
        return false;
    for (int i = 0; span->blocks && i < span->units; i++) {
        int16_t *unit = unit_of(span, i);
        uint64_t window = fl_jpeg_window(scan->stream.bytes, position);
        for (int j = 0; j < scan->unit_blocks; j++, position++, window <<= 1) {
            int16_t *dc = unit + scan->block[j].place * 64;
            *dc = (int16_t)(*dc | (int)(window >> 63) << scan->low_bit);
        }
    }
    return true;
}

/* `keeps` is a constant, which says whether the span has blocks. */
static FL_ALWAYS_INLINE bool decode_ac_first(const FlJpegSpan *span, FlJpegCursor *cursor,
                                             bool keeps)
{
    const FlJpegScan *scan = span->scan;
    const FlJpegScanTable *table = scan->block[0].table;
    Bits bits = bits_at(scan->stream.bytes, cursor->position);
    size_t last = scan->last;
    int scale = 1 << scan->low_bit, i = cursor->ended_blocks;
    while (i < span->units) {
        int16_t *block = keeps ? unit_of(span, i) + scan->block[0].place * 64 : NULL;
        uint64_t *mask = &span->masks[i++], added = 0;
        for (size_t k = scan->first; k <= last; k++) {
            uint64_t window;
            FlJpegSymbol symbol = take_symbol(&bits, table, &window);
            int value = fl_jpeg_symbol_value(symbol, window);
            k += fl_jpeg_symbol_run(symbol);
            if (k > last || UNLIKELY(!symbol)) {
                if (fl_jpeg_symbol_run(symbol) != FL_JPEG_END_OF_BLOCK)
                    return false;
                i += value - 1;
                break;
            }
            added |= (uint64_t)(value != 0) << k;
            if (keeps)
                block[fl_jpeg_slots[k]] = (int16_t)(value * scale);
        }
        *mask |= added;
        if (bits.position > scan->stream.bits)
            return false;
    }
    cursor->position = (uint32_t)bits.position;
    cursor->ended_blocks = i - span->units;
    return true;
}

/* Lists the numbers of a mask's set bits, and then NO_ZERO as far as a run can reach. With BMI2's
 * pdep no list would be needed, but that takes hundreds of cycles on AMD's processors before Zen 3.
 */
static FL_ALWAYS_INLINE void list_bits(uint64_t mask, uint8_t list[64 + 16])
{
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) {
        size_t byte = mask >> 8 * i & 0xff;
        uint64_t numbers = fl_jpeg_set_bits[byte] + UINT64_C(0x0808080808080808) * i;
        memcpy(list, &numbers, sizeof numbers);
        list += fl_jpeg_bit_counts[byte];
    }
    memset(list, NO_ZERO, 16);
}

/* Describes a block while a refinement passes through it. */
typedef struct Refinement {
    uint64_t known;       /* These coefficients of the band were not zero before. */
    uint64_t added;       /* These are no longer zero. */
    uint64_t corrections; /* It has a bit for each known coefficient that has been passed. */
    size_t next;          /* This coefficient is passed next. */
} Refinement;

/* Reads a block's symbols. Each passes a run of zeros and sets the zero after them, and is followed
 * by the corrections of the known coefficients on its way. Returns how many blocks end here, or 0
 * after anything irregular. */
static FL_ALWAYS_INLINE int take_additions(const FlJpegScan *scan, Bits *bits, uint64_t band,
                                           Refinement *state, int16_t *block, bool keeps)
{
    const FlJpegScanTable *table = scan->block[0].table;
    uint8_t zeros[64 + 16];
    list_bits(band & ~state->known, zeros);
    const uint8_t *zero = zeros;
    size_t last = scan->last;
    int scale = 1 << scan->low_bit;
    do {
        uint64_t window;
        FlJpegSymbol symbol = take_symbol(bits, table, &window);
        size_t run = fl_jpeg_symbol_run(symbol);
        int value = fl_jpeg_symbol_value(symbol, window);
        if (run == FL_JPEG_END_OF_BLOCK)
            return value;
        size_t k = zero[run], passed = k - (state->next + run);
        if (UNLIKELY(!symbol))
            return 0;
        if (UNLIKELY(passed > FEW_CORRECTIONS)) {
            if (k == NO_ZERO)
                return 0;
            state->corrections = take_bits(bits, state->corrections, passed);
        } else {
            state->corrections = append(state->corrections, bits->ahead, passed);
            bits->ahead <<= passed;
            bits->position += passed;
        }
        state->added |= (uint64_t)(value & 1) << k;
        if (keeps)
            block[fl_jpeg_slots[k]] = (int16_t)(value * scale);
        zero += run + 1;
        state->next = k + 1;
    } while (state->next <= last);
    return 1;
}

/* `correct` is a constant, which is NULL if the span has no blocks. */
static FL_ALWAYS_INLINE bool decode_ac_refinement(const FlJpegSpan *span, FlJpegCursor *cursor,
                                                  Correct *correct)
{
    const FlJpegScan *scan = span->scan;
    Bits bits = bits_at(scan->stream.bytes, cursor->position);
    uint64_t band = UINT64_MAX << scan->first & UINT64_MAX >> (63 - scan->last);
    int ended_blocks = cursor->ended_blocks;
    for (int i = 0; i < span->units; i++, ended_blocks--) {
        int16_t *block = correct ? unit_of(span, i) + scan->block[0].place * 64 : NULL;
        Refinement state = {.known = span->masks[i] & band, .next = scan->first};
        if (!ended_blocks) {
            ended_blocks = take_additions(scan, &bits, band, &state, block, correct != NULL);
            if (!ended_blocks)
                return false;
            span->masks[i] |= state.added;
        }
        int left = __builtin_popcountll(state.known >> 1 >> (state.next - 1));
        state.corrections = take_bits(&bits, state.corrections, left);
        if (correct)
            correct(block, state.known, state.corrections, 1 << scan->low_bit);
        if (bits.position > scan->stream.bits)
            return false;
    }
    cursor->position = (uint32_t)bits.position;
    cursor->ended_blocks = ended_blocks;
    return true;
}

static FL_ALWAYS_INLINE bool is_regular(const int16_t *block, const int16_t *quantiser)
{
    uint32_t sum = 0;
#pragma GCC unroll 1
    for (int slot = 0; slot < 64; slot++)
        sum += (uint32_t)((int16_t)abs(block[slot]) * quantiser[slot]);
    int dc_term = block[0] * quantiser[0];
    if (fl_jpeg_is_surely_regular(dc_term, sum - abs(dc_term)))
        return true;
    int16_t terms[64];
    int any_bits = 0;
    for (int slot = 0; slot < 64; slot++) {
        int term = block[slot] * quantiser[slot];
        terms[slot] = (int16_t)term;
        any_bits |= abs(term);
    }
    return any_bits <= FL_JPEG_MAX_COEFFICIENT && fl_jpeg_samples_are_regular(terms);
}

static FL_ALWAYS_INLINE bool are_regular(const FlJpegHeader *header, const FlJpegLimits *limits,
                                         const int16_t *blocks, int count)
{
    for (int mcu = 0; mcu < count; mcu++) {
        for (int i = 0; i < header->mcu_blocks; i++, blocks += 64) {
            if (!is_regular(blocks, limits->quantiser[fl_jpeg_block_component(header, i)]))
                return false;
        }
    }
    return true;
}

#endif
