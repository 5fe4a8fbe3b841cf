/* The scan, to be compiled once for each instruction level.
 *
 * Blocks are skipped, most of them already by the speculative scan. That gives only an upper bound
 * on the coefficients. A block for which it proves too little is read in full. */
#ifndef FL_CODEC_JPEG_SCAN_BODY_H
#define FL_CODEC_JPEG_SCAN_BODY_H

#include <stdlib.h>

#include "codec/jpeg/block.h"
#include "codec/jpeg/scan.h"
#include "codec/jpeg/speculative_scan.h"

typedef struct ScanComponent {
    const FlJpegSymbol *dc_lookup, *ac_lookup;
    const FlJpegCodes *dc_codes, *ac_codes;
    const uint16_t *quantiser;
    int number; /* It counts from 0 for luma. */
} ScanComponent;

typedef struct Scan {
    const FlJpegHeader *header;
    const FlJpegStream *stream;
    int interval;
    uint8_t *value;
    ScanComponent component[FL_JPEG_MAX_MCU_BLOCKS]; /* It is indexed by block. */
    const FlJpegSkips *skips;                        /* It may be NULL. */
    FlJpegSpeculativeScan speculative;
} Scan;

/* Points at an MCU in the speculative scan's results. */
typedef struct Cursor {
    const FlJpegStretch *stretch;
    const FlJpegProgress *mcu;
    FlJpegProgress missed[FL_JPEG_MAX_MCU_BLOCKS + 1]; /* This is for an MCU that they lack. */
} Cursor;

bool fl_jpeg_run_scan_avx2(const Scan *scan);

static FL_ALWAYS_INLINE FlJpegSymbol read_symbol(const FlJpegSymbol *lookup,
                                                 const FlJpegCodes *codes, uint64_t window)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a block's component is in the file */
    FlJpegSymbol symbol = lookup[window >> (64 - FL_JPEG_LOOKUP_BITS)];
    return __builtin_expect(symbol != 0, 1) ? symbol : fl_jpeg_search_symbol(codes, window);
}

/* Returns the position after a block's AC symbols, or 0 if the block is irregular. */
static FL_ALWAYS_INLINE size_t read_block(const ScanComponent *component, const uint8_t *bytes,
                                          size_t position, int dc_term)
{
    int16_t terms[64] = {(int16_t)dc_term};
    uint64_t sum = 0;
    unsigned any_bits = abs(dc_term);
    uint64_t window = 0; /* It has the bits for `loaded` more symbols from the look-up. */
    for (unsigned k = 1, loaded = 0; k < 64; k++, loaded--) {
        FlJpegSymbol symbol = component->ac_lookup[window >> (64 - FL_JPEG_LOOKUP_BITS)];
        if (!loaded || !symbol) {
            window = fl_jpeg_window(bytes, position);
            symbol = read_symbol(component->ac_lookup, component->ac_codes, window);
            loaded = fl_jpeg_symbol_length(symbol) > FL_JPEG_LOOKUP_MAX_LENGTH ? 2 : 3;
        }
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
        window <<= fl_jpeg_symbol_length(symbol);
    }
    bool regular = fl_jpeg_is_surely_regular(dc_term, sum) ||
                   (any_bits <= FL_JPEG_MAX_COEFFICIENT && fl_jpeg_samples_are_regular(terms));
    return regular ? position : 0;
}

/* Returns the progress around each block of the MCU that starts at `position`, or NULL. */
static FL_ALWAYS_INLINE const FlJpegProgress *find_mcu(const Scan *scan, Cursor *cursor,
                                                       size_t position)
{
    const FlJpegStretch *end = scan->speculative.stretches + scan->speculative.count;
    int blocks = scan->header->mcu_blocks;
    while (cursor->stretch < end) {
        const FlJpegProgress *mcu = cursor->mcu;
        if (cursor->stretch->last - mcu < blocks) {
            if (++cursor->stretch < end)
                cursor->mcu = cursor->stretch->first;
            continue;
        }
        if (fl_jpeg_position(*mcu) > position)
            break;
        cursor->mcu += blocks;
        if (fl_jpeg_position(*mcu) == position)
            return mcu;
    }
    return NULL;
}

/* Finds the same by itself, for an MCU that the speculative scan has missed. */
static FL_ALWAYS_INLINE void skip_mcu(const Scan *scan, size_t position, FlJpegProgress *progress)
{
    FlJpegSkipper skipper = {.progress = position};
    progress[0] = skipper.progress;
    for (size_t block = 0; block < (size_t)scan->header->mcu_blocks;) {
        FlJpegRound round = fl_jpeg_start_round(scan->skips, scan->stream->bytes, &skipper);
        for (int step = 1; step < FL_JPEG_SKIPS_PER_ROUND; step++)
            fl_jpeg_continue_round(scan->skips, &round);
        size_t ended = fl_jpeg_end_round(scan->skips, round, &skipper);
        progress[block + 1] = skipper.progress;
        block += ended;
    }
}

/* Returns the position after a block, or 0 if it is irregular. `skipped` may be NULL. */
static FL_ALWAYS_INLINE size_t scan_block(const ScanComponent *component, const uint8_t *bytes,
                                          size_t position, int16_t *dc,
                                          const FlJpegProgress *skipped)
{
    uint64_t window = fl_jpeg_window(bytes, position);
    FlJpegSymbol symbol = read_symbol(component->dc_lookup, component->dc_codes, window);
    *dc = (int16_t)(*dc + fl_jpeg_symbol_value(symbol, window));
    if (!symbol || *dc < FL_JPEG_MIN_DC || *dc > FL_JPEG_MAX_DC)
        return 0;
    int dc_term = *dc * component->quantiser[0];
    if (skipped && fl_jpeg_squares_are_regular(dc_term, (skipped[1] - skipped[0]) >> 32))
        return fl_jpeg_position(skipped[1]);
    return read_block(component, bytes, position + fl_jpeg_symbol_length(symbol), dc_term);
}

/* Does the same, mostly from the block's summary alone. */
static FL_ALWAYS_INLINE size_t scan_summarised_block(const ScanComponent *component,
                                                     const uint8_t *bytes, size_t position,
                                                     int16_t *dc, FlJpegBlockSummary summary)
{
    int sum = *dc + (int16_t)(summary >> 32);
    if (sum < FL_JPEG_MIN_DC || sum > FL_JPEG_MAX_DC ||
        !fl_jpeg_is_surely_regular(sum * component->quantiser[0], summary >> 48))
        return scan_block(component, bytes, position, dc, NULL);
    *dc = (int16_t)sum;
    return fl_jpeg_position(summary);
}

static FL_ALWAYS_INLINE bool scan_mcu(const Scan *scan, Cursor *cursor, FlJpegCheckpoint *state,
                                      size_t end)
{
    size_t position = state->position;
    const FlJpegProgress *skipped = find_mcu(scan, cursor, position);
    bool is_summarised = skipped && scan->speculative.has_summaries;
    if (!skipped && scan->skips) {
        skip_mcu(scan, position, cursor->missed);
        skipped = cursor->missed;
    }
    const uint8_t *bytes = scan->stream->bytes;
    for (int block = 0, blocks = scan->header->mcu_blocks; block < blocks; block++) {
        const ScanComponent *component = &scan->component[block];
        int16_t *dc = &state->dc[component->number];
        if (is_summarised)
            position = scan_summarised_block(component, bytes, position, dc, skipped[block + 1]);
        else
            position = scan_block(component, bytes, position, dc, skipped ? skipped + block : NULL);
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
    Cursor cursor = {scan->speculative.stretches, scan->speculative.stretches->first, {0}};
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
