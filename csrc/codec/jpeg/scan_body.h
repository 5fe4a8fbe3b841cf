/* The scan, to be compiled once for each instruction level.
 *
 * Most blocks are known from the speculative scan, or else skipped several symbols at a time. Both
 * give only an upper bound on the coefficients. A block for which that proves too little is read in
 * full. */
#ifndef FL_CODEC_JPEG_SCAN_BODY_H
#define FL_CODEC_JPEG_SCAN_BODY_H

#include <stdlib.h>

#include "codec/jpeg/block.h"
#include "codec/jpeg/scan.h"
#include "codec/jpeg/speculative_scan.h"

enum {
    SKIP_BITS = 11,
    SKIP_SIZE = 1 << SKIP_BITS,
    SKIP_MAX_LENGTH = 19, /* Three fit one load. */
    SKIP_MAX_ADVANCE = 31,
    SKIP_END = 128, /* An end of block adds this to the advance. */
};

/* One entry skips as many AC symbols as have their codes within SKIP_BITS, up to an end of
 * block. */
typedef struct Skip {
    uint8_t length;     /* It counts bits. */
    uint8_t advance;    /* It counts coefficients, and is 255 if not even one symbol fits. */
    uint16_t magnitude; /* This is at least the sum of the coefficients' magnitudes. */
} Skip;

typedef struct ScanComponent {
    const FlJpegSymbol *dc_lookup, *ac_lookup;
    const FlJpegCodes *dc_codes, *ac_codes;
    const uint16_t *quantiser;
    const Skip *skips; /* It may be NULL. */
    /* This is the largest AC quantiser before a position, with bit 7 ignored. */
    uint16_t ceiling[64 + 256];
} ScanComponent;

typedef struct Scan {
    const FlJpegHeader *header;
    const FlJpegStream *stream;
    int interval;
    uint8_t *value;
    ScanComponent component[3];
    FlJpegSpeculativeScan speculative;
} Scan;

/* Points at an MCU among the speculative scan's summaries. */
typedef struct SummaryCursor {
    int lane;
    uint32_t block;
} SummaryCursor;

bool fl_jpeg_run_scan_avx2(const Scan *scan);

static FL_ALWAYS_INLINE FlJpegSymbol read_symbol(const FlJpegSymbol *lookup,
                                                 const FlJpegCodes *codes, uint64_t window)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a block's component is in the file */
    FlJpegSymbol symbol = lookup[window >> (64 - FL_JPEG_LOOKUP_BITS)];
    return __builtin_expect(symbol != 0, 1) ? symbol : fl_jpeg_search_symbol(codes, window);
}

/* The functions that pass over a block's AC symbols return the position after them, or 0. */

static FL_ALWAYS_INLINE size_t read_block(const ScanComponent *component, const uint8_t *bytes,
                                          size_t position, int dc_term)
{
    int16_t terms[64] = {(int16_t)dc_term};
    uint64_t sum = 0;
    unsigned any_bits = abs(dc_term);
    for (unsigned k = 1; k < 64; k++) {
        uint64_t window = fl_jpeg_window(bytes, position);
        FlJpegSymbol symbol = read_symbol(component->ac_lookup, component->ac_codes, window);
        position += fl_jpeg_symbol_length(symbol);
        k += fl_jpeg_symbol_run(symbol);
        if (k >= 64 || !symbol) {
            if (fl_jpeg_symbol_run(symbol) != FL_JPEG_END_OF_BLOCK)
                return 0;
            break;
        }
        int term = fl_jpeg_symbol_value(symbol, window) * component->quantiser[k];
        terms[fl_jpeg_slots[k]] = (int16_t)term;
        sum += abs(term);
        any_bits |= abs(term);
    }
    bool regular = fl_jpeg_is_surely_regular(dc_term, sum) ||
                   (any_bits <= FL_JPEG_MAX_COEFFICIENT && fl_jpeg_samples_are_regular(terms));
    return regular ? position : 0;
}

static FL_ALWAYS_INLINE size_t skip_block(const ScanComponent *component, const uint8_t *bytes,
                                          size_t position, int dc_term)
{
    const Skip *skips = component->skips;
    uint64_t sum = 0;
    unsigned k = 1;
    while (k < 64) {
        uint64_t window = fl_jpeg_window(bytes, position);
        Skip skip;
#pragma GCC unroll 3
        for (int i = 0; i < 3; i++) {
            skip = skips[window >> (64 - SKIP_BITS)];
            window <<= skip.length;
            position += skip.length;
            k += skip.advance;
            sum += (uint64_t)skip.magnitude * component->ceiling[k];
            if (k >= 64)
                break;
        }
        if (k <= 64 || k - SKIP_END < 64)
            continue;
        /* The code is long, or the block is full before the last of these symbols, so take just
         * one. */
        position -= skip.length;
        k -= skip.advance;
        window = fl_jpeg_window(bytes, position);
        FlJpegSymbol symbol = read_symbol(component->ac_lookup, component->ac_codes, window);
        position += fl_jpeg_symbol_length(symbol);
        if (fl_jpeg_symbol_run(symbol) == FL_JPEG_END_OF_BLOCK)
            break;
        k += fl_jpeg_symbol_run(symbol) + 1;
        if (k > 64 || !symbol)
            return 0;
        sum += (uint64_t)abs(fl_jpeg_symbol_value(symbol, window)) * component->quantiser[k - 1];
    }
    return fl_jpeg_is_surely_regular(dc_term, sum) ? position : 0;
}

static FL_ALWAYS_INLINE size_t scan_block(const ScanComponent *component, const uint8_t *bytes,
                                          size_t position, int16_t *dc, bool try_skipping)
{
    uint64_t window = fl_jpeg_window(bytes, position);
    FlJpegSymbol symbol = read_symbol(component->dc_lookup, component->dc_codes, window);
    *dc = (int16_t)(*dc + fl_jpeg_symbol_value(symbol, window));
    if (!symbol || *dc < FL_JPEG_MIN_DC || *dc > FL_JPEG_MAX_DC)
        return 0;
    position += fl_jpeg_symbol_length(symbol);
    int dc_term = *dc * component->quantiser[0];
    size_t end = try_skipping ? skip_block(component, bytes, position, dc_term) : 0;
    return end ? end : read_block(component, bytes, position, dc_term);
}

/* Returns the summaries of the MCU that starts at `position`, or NULL. */
static FL_ALWAYS_INLINE const FlJpegBlockSummary *
find_summaries(const Scan *scan, SummaryCursor *cursor, size_t position)
{
    const FlJpegSpeculativeScan *speculative = &scan->speculative;
    uint32_t mcu_blocks = scan->header->mcu_blocks;
    for (; cursor->lane < speculative->lanes;
         *cursor = (SummaryCursor){cursor->lane + 1, mcu_blocks}) {
        for (; cursor->block + mcu_blocks <= speculative->count[cursor->lane];
             cursor->block += mcu_blocks) {
            const FlJpegBlockSummary *summaries =
                speculative->summaries[cursor->lane] + cursor->block;
            if (summaries[-1].end > position)
                return NULL;
            if (summaries[-1].end == position) {
                cursor->block += mcu_blocks;
                return summaries;
            }
        }
    }
    return NULL;
}

/* Skips a block if its summary proves that it is regular, and returns whether it did. */
static FL_ALWAYS_INLINE bool use_summary(const ScanComponent *component, FlJpegBlockSummary summary,
                                         size_t *position, int16_t *dc)
{
    int sum = *dc + summary.dc_difference;
    if (sum < FL_JPEG_MIN_DC || sum > FL_JPEG_MAX_DC ||
        !fl_jpeg_is_surely_regular(sum * component->quantiser[0], summary.ac_bound))
        return false;
    *dc = (int16_t)sum;
    *position = summary.end;
    return true;
}

static FL_ALWAYS_INLINE bool scan_mcu(const Scan *scan, SummaryCursor *cursor,
                                      FlJpegCheckpoint *state, size_t end)
{
    size_t position = state->position;
    const FlJpegBlockSummary *summaries = find_summaries(scan, cursor, position);
    for (int block = 0; block < scan->header->mcu_blocks; block++) {
        int c = fl_jpeg_block_component(scan->header, block);
        const ScanComponent *component = &scan->component[c];
        if (!summaries || !use_summary(component, summaries[block], &position, &state->dc[c]))
            position = scan_block(component, scan->stream->bytes, position, &state->dc[c],
                                  !summaries && component->skips);
        if (!position || position > end)
            return false;
    }
    state->position = (uint32_t)position;
    return true;
}

static FL_ALWAYS_INLINE bool run_scan(const Scan *scan)
{
    const FlJpegHeader *header = scan->header;
    const FlJpegStream *stream = scan->stream;
    int mcu = 0, mcus = fl_jpeg_mcus(header), checkpoints = 1, next_checkpoint = scan->interval;
    SummaryCursor cursor = {0, header->mcu_blocks};
    for (int restart = 0; restart < stream->restart_count; restart++) {
        FlJpegCheckpoint state = {.position = stream->restarts[restart]};
        uint32_t end =
            restart + 1 < stream->restart_count ? stream->restarts[restart + 1] : stream->bits;
        for (int left = header->restart_interval; left > 0 && mcu < mcus; left--, mcu++) {
            if (mcu == next_checkpoint) {
                fl_jpeg_index_set(scan->value, checkpoints++, state);
                next_checkpoint += scan->interval;
            }
            if (!scan_mcu(scan, &cursor, &state, end))
                return false;
        }
        if (end - state.position >= 8)
            return false;
    }
    return mcu == mcus;
}

#endif
