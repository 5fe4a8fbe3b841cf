/* The scan's loops, to be compiled once for each instruction level.
 *
 * A step gives only an upper bound on its coefficients. The few blocks for which that proves too
 * little are checked exactly, and are decoded for the purpose if they were skipped. */
#ifndef FL_CODEC_JPEG_SCAN_BODY_H
#define FL_CODEC_JPEG_SCAN_BODY_H

#include "codec/jpeg/block.h"
#include "codec/jpeg/scan.h"

/* These read `count` MCUs that have no restart marker between them. */
bool fl_jpeg_skip_mcus_avx2(FlJpegScanner *scan, int count);
bool fl_jpeg_decode_mcus_avx2(FlJpegScanner *scan, int count, int16_t *blocks);

/* Checks the component's latest block exactly. If `block` is NULL, its AC symbols are decoded from
 * `position`. */
bool fl_jpeg_block_is_regular(const FlJpegScanner *scan, const FlJpegScanComponent *component,
                              size_t position, const int16_t *block);

enum { PLACE = 1 << FL_JPEG_STEP_PLACE_SHIFT };

typedef struct Reader {
    const uint8_t *bytes;
    size_t position;
    /* It has enough of the bits there for a look-up, which therefore need not wait for a load. */
    uint64_t ahead;
    uint64_t
        squares; /* It is at least the sum of the squares of the block's dequantised AC terms. */
} Reader;

static FL_ALWAYS_INLINE Reader start_reader(const FlJpegScanner *scan, size_t position)
{
    const uint8_t *bytes = scan->stream->bytes;
    return (Reader){bytes, position, fl_jpeg_window(bytes, position), 0};
}

/* Holds a look-up's results. */
typedef struct Entry {
    FlJpegStep step;
    FlJpegPairValues values;
} Entry;

static FL_ALWAYS_INLINE Entry look_up(const FlJpegPairs *pairs, uint64_t window)
{
    size_t index = window >> (64 - FL_JPEG_PAIR_BITS);
    return (Entry){pairs->steps[index], pairs->values[index]};
}

static FL_ALWAYS_INLINE void put_pair(const FlJpegScanner *scan, int16_t *block, size_t place,
                                      Entry entry, uint64_t window)
{
    size_t first = scan->slot_before[place - (uint8_t)(entry.values >> 16)];
    size_t second = scan->slot_before[place];
    block[first] = (int16_t)(entry.values >> 24);
    block[second] = (int16_t)((window >> -entry.step % 64) + entry.values);
}

/* Accounts for a sum of steps, which started as a place. */
static FL_ALWAYS_INLINE void add_steps(Reader *reader, const FlJpegScanComponent *component,
                                       FlJpegStep total)
{
    reader->squares += fl_jpeg_step_squares(total) * component->ceiling[total / PLACE];
    reader->position += total % 64;
}

/* Takes one symbol the slow way. Returns the place after it, which overruns if there is none. */
static FL_ALWAYS_INLINE size_t search_ac(const FlJpegScanner *scan,
                                         const FlJpegScanComponent *component, Reader *reader,
                                         size_t place, bool keeps, int16_t *block)
{
    uint64_t window = fl_jpeg_window(reader->bytes, reader->position);
    FlJpegSymbol symbol = fl_jpeg_search_symbol(component->ac_codes, window);
    if (!symbol)
        return place + 64;
    int value = fl_jpeg_symbol_value(symbol, window);
    place += fl_jpeg_advance((int)fl_jpeg_symbol_run(symbol));
    reader->position += fl_jpeg_symbol_length(symbol);
    reader->ahead = window << fl_jpeg_symbol_length(symbol);
    reader->squares += (uint64_t)(value * value) * component->ceiling[place];
    if (keeps)
        block[scan->slot_before[place]] = (int16_t)value;
    return place;
}

/* A single memset becomes a string instruction on x86, which is slow to start. */
static FL_ALWAYS_INLINE void clear(int16_t *block)
{
#pragma GCC unroll 8
    for (int i = 0; i < 64; i += 8)
        memset(block + i, 0, 8 * sizeof *block);
}

/* Takes steps until one reaches place 64 or beyond. That one is left in `*entry`, with its bits in
 * `*window`. Returns the sum of the steps that are not yet accounted for, including it. */
static FL_ALWAYS_INLINE FlJpegStep take_steps(const FlJpegScanner *scan,
                                              const FlJpegScanComponent *component, Reader *reader,
                                              size_t place, Entry *entry, uint64_t *window,
                                              bool keeps, int16_t *block)
{
    const FlJpegPairs *pairs = component->pairs;
    *entry = look_up(pairs, reader->ahead);
    for (FlJpegStep total = (FlJpegStep)place * PLACE;; total -= total % PLACE) {
        *window = fl_jpeg_window(reader->bytes, reader->position);
#pragma GCC unroll 4
        for (int i = 0; i < FL_JPEG_STEPS_PER_LOAD; i++) {
            total += entry->step;
            if (__builtin_expect(total >= 64 * PLACE, 0))
                return total;
            Entry next = look_up(pairs, *window << entry->step % 64);
            if (keeps)
                put_pair(scan, block, total / PLACE, *entry, *window);
            *window <<= entry->step % 64;
            *entry = next;
        }
        add_steps(reader, component, total);
    }
}

/* Reads a block's AC symbols, and returns false if they are irregular. If it `keeps` their values,
 * it writes all of `block`, with anything for the DC value. */
static FL_ALWAYS_INLINE bool read_ac(const FlJpegScanner *scan,
                                     const FlJpegScanComponent *component, Reader *reader,
                                     bool keeps, int16_t *block)
{
    if (keeps)
        clear(block);
    reader->squares = 0;
    size_t place = 1;
    while (place < 64) {
        Entry entry;
        uint64_t window;
        FlJpegStep total =
            take_steps(scan, component, reader, place, &entry, &window, keeps, block);
        if (__builtin_expect(fl_jpeg_ends_block(total / PLACE), 1)) {
            reader->ahead = window << entry.step % 64;
            if (keeps)
                put_pair(scan, block, total / PLACE, entry, window);
            add_steps(reader, component, total);
            return true;
        }
        /* The table lacks the symbol, or has joined the block's last to the next block's bits. */
        total -= entry.step;
        add_steps(reader, component, total);
        place = search_ac(scan, component, reader, total / PLACE, keeps, block);
    }
    return fl_jpeg_ends_block(place);
}

static FL_ALWAYS_INLINE bool read_block(const FlJpegScanner *scan, FlJpegScanComponent *component,
                                        Reader *reader, bool keeps, int16_t *block)
{
    uint64_t window = fl_jpeg_window(reader->bytes, reader->position);
    FlJpegSymbol symbol = component->dc_lookup[reader->ahead >> (64 - FL_JPEG_LOOKUP_BITS)];
    if (__builtin_expect(!symbol, 0)) {
        symbol = fl_jpeg_search_symbol(component->dc_codes, window);
        if (!symbol)
            return false;
    }
    int dc = component->dc + fl_jpeg_symbol_value(symbol, window);
    if (dc < FL_JPEG_MIN_DC || dc > FL_JPEG_MAX_DC)
        return false;
    component->dc = dc;
    size_t start = reader->position += fl_jpeg_symbol_length(symbol);
    reader->ahead = window << fl_jpeg_symbol_length(symbol);
    if (!read_ac(scan, component, reader, keeps, block))
        return false;
    if (keeps)
        block[0] = (int16_t)component->dc;
    int dc_term = component->dc * component->quantiser[0];
    return __builtin_expect(fl_jpeg_squares_are_regular(dc_term, reader->squares), 1) ||
           fl_jpeg_block_is_regular(scan, component, start, keeps ? block : NULL);
}

static FL_ALWAYS_INLINE bool read_mcus(FlJpegScanner *scan, int count, bool keeps, int16_t *blocks)
{
    Reader reader = start_reader(scan, scan->position);
    for (; count > 0; count--) {
        for (int i = 0; i < scan->header->mcu_blocks; i++) {
            if (!read_block(scan, scan->of_block[i], &reader, keeps, blocks))
                return false;
            if (keeps)
                blocks += 64;
        }
        if (reader.position > scan->end)
            return false;
    }
    scan->position = (uint32_t)reader.position;
    return true;
}

#endif
