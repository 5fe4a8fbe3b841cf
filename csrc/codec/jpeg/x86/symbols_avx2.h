/* Reads Huffman symbols in vectors of 8 lanes.
 *
 * A long code is a run of ones and a few more bits. Inverted and converted to a float, the run
 * becomes the exponent and those bits the mantissa, so one small look-up finds every code. */
#ifndef FL_CODEC_JPEG_X86_SYMBOLS_AVX2_H
#define FL_CODEC_JPEG_X86_SYMBOLS_AVX2_H

#include <immintrin.h>

#include "codec/jpeg/x86/lanes.h"

#define KERNEL static FL_ALWAYS_INLINE FL_TARGET_AVX2

enum {
    MANTISSA_BITS = 6,
    TABLE_SIZE = 17 << MANTISSA_BITS,
    INDEX_SHIFT = 23 - MANTISSA_BITS, /* This shift turns a float's bits into an index. */
    FLOAT_BIAS = 127,
};

/* From the lowest bit, an entry has 8 bits for the length of code and value, 8 for the coefficients
 * by which it advances, and 16 for a mask of the value's bits. */
enum {
    END_ADVANCE = 128,
    NO_CODE = 0x7fff << 16 | 1 << 8 | 16, /* It reads as a huge value. */
};

typedef union Vector {
    __m256i all;
    uint32_t lane[8];
} Vector;

/* A selector, added to the float's bits, moves them to a table. Its lowest bits, which the index
 * drops, hold the block's place in the MCU. */
typedef struct Tables {
    Vector ac_selector, next_dc_selector; /* These are indexed by the place in the MCU. */
    uint32_t first_selector;
    uint32_t entries[FL_JPEG_MAX_TABLES * TABLE_SIZE];
} Tables;

/* Zeros fill a window from below. If the true code is longer than the bits left, so is the code
 * that those zeros complete. */
typedef struct Windows {
    __m256i high, low; /* These are inverted. */
    __m256i bits_left;
    /* It indexes the next entry, and is volatile for the same reason as in spread(). */
    volatile Vector index;
} Windows;

KERNEL __m256i splat(int value)
{
    return _mm256_set1_epi32(value);
}

KERNEL unsigned lane_bits(__m256i mask)
{
    return _mm256_movemask_ps(_mm256_castsi256_ps(mask));
}

KERNEL bool build_entries(uint32_t *entries, const FlJpegCodes *codes)
{
    for (int i = 0; i < TABLE_SIZE; i++)
        entries[i] = NO_CODE;
    const uint8_t *byte = codes->table + 16;
    unsigned inverted = 0;
    for (int length = 1; length <= 16; length++) {
        inverted = 2 * inverted + 1;
        for (int i = 0; i < codes->table[length - 1]; i++, inverted--) {
            int run, value_bits, mantissa_bits = 31 - __builtin_clz(inverted);
            if (mantissa_bits > MANTISSA_BITS)
                return false;
            if (!fl_jpeg_split_symbol(*byte++, codes->is_ac, &run, &value_bits))
                continue;
            int span = 1 << (MANTISSA_BITS - mantissa_bits), exponent = mantissa_bits + 17 - length;
            uint32_t *entry = entries + ((exponent - 1) << MANTISSA_BITS) + inverted * span;
            for (int j = 0; j < span; j++)
                entry[j] = ((1u << value_bits) - 1) << 16 |
                           (run == FL_JPEG_END_OF_BLOCK ? END_ADVANCE : run + 1) << 8 |
                           (length + value_bits);
        }
    }
    return true;
}

KERNEL uint32_t make_selector(int table, int block)
{
    return (uint32_t)(table * TABLE_SIZE - (FLOAT_BIAS << MANTISSA_BITS)) << INDEX_SHIFT | block;
}

/* Returns false if a code has too many bits after its leading ones. */
KERNEL bool build_tables(Tables *tables, const FlJpegHeader *header, const FlJpegTables *source)
{
    for (int i = 0; i < source->count; i++) {
        if (!build_entries(tables->entries + i * TABLE_SIZE, &source->codes[i]))
            return false;
    }
    for (int block = 0; block < 8; block++) {
        int next = block + 1 < header->mcu_blocks ? block + 1 : 0;
        int c = block < header->mcu_blocks ? fl_jpeg_block_component(header, block) : 0;
        tables->ac_selector.lane[block] = make_selector(source->ac[c], block);
        tables->next_dc_selector.lane[block] =
            make_selector(source->dc[fl_jpeg_block_component(header, next)], next);
    }
    tables->first_selector = make_selector(source->dc[0], 0);
    return true;
}

KERNEL void find_index(Windows *windows, __m256i selector)
{
    __m256i top = _mm256_or_si256(_mm256_srli_epi32(windows->high, 15), splat(1));
    __m256i bits = _mm256_castps_si256(_mm256_cvtepi32_ps(top));
    windows->index.all = _mm256_srli_epi32(_mm256_add_epi32(bits, selector), INDEX_SHIFT);
}

KERNEL __m256i load_word(const uint8_t *bytes)
{
    int64_t word;
    memcpy(&word, bytes, sizeof word);
    return _mm256_set1_epi64x(word);
}

/* Loads lanes 0, 1, 4 and 5 from `offsets`, inverted and with the first bit highest. */
KERNEL __m256 load_four(const uint8_t *bytes, const volatile uint32_t *offsets)
{
    __m256i lower =
        _mm256_blend_epi32(load_word(bytes + offsets[0]), load_word(bytes + offsets[1]), 0x0c);
    __m256i upper =
        _mm256_blend_epi32(load_word(bytes + offsets[4]), load_word(bytes + offsets[5]), 0xc0);
    __m256i swap =
        _mm256_broadcastsi128_si256(_mm_setr_epi32(0x00010203, 0x04050607, 0x08090a0b, 0x0c0d0e0f));
    return _mm256_castsi256_ps(_mm256_xor_si256(
        _mm256_shuffle_epi8(_mm256_blend_epi32(lower, upper, 0xf0), swap), splat(-1)));
}

KERNEL void drop_bits(Windows *windows, __m256i count)
{
    windows->high =
        _mm256_or_si256(_mm256_sllv_epi32(windows->high, count),
                        _mm256_srlv_epi32(windows->low, _mm256_sub_epi32(splat(32), count)));
    windows->low = _mm256_sllv_epi32(windows->low, count);
    windows->bits_left = _mm256_sub_epi32(windows->bits_left, count);
}

/* Loads each lane's next bits, and returns the position at which they end. */
KERNEL __m256i load_windows(Windows *windows, const FlJpegStream *stream, __m256i position)
{
    position = _mm256_min_epu32(position, splat((int)stream->bits));
    volatile Vector offsets;
    offsets.all = _mm256_srli_epi32(position, 3);
    __m256 first = load_four(stream->bytes, offsets.lane),
           second = load_four(stream->bytes, offsets.lane + 2);
    windows->high = _mm256_castps_si256(_mm256_shuffle_ps(first, second, 0x88));
    windows->low = _mm256_castps_si256(_mm256_shuffle_ps(first, second, 0xdd));
    windows->bits_left = splat(64);
    drop_bits(windows, _mm256_and_si256(position, splat(7)));
    return _mm256_add_epi32(position, windows->bits_left);
}

KERNEL __m256i look_up(const Windows *windows, const uint32_t *entries)
{
    const volatile uint32_t *index = windows->index.lane;
    __m256i pairs[4];
    for (int i = 0; i < 4; i++)
        pairs[i] = _mm256_blend_epi32(splat((int)entries[index[2 * i]]),
                                      splat((int)entries[index[2 * i + 1]]), 0xaa);
    return _mm256_blend_epi32(_mm256_blend_epi32(pairs[0], pairs[1], 0xcc),
                              _mm256_blend_epi32(pairs[2], pairs[3], 0xcc), 0xf0);
}

/* Takes the next symbol in each lane that is not waiting. A lane that has too few bits left starts
 * to wait. Returns the symbol's entry, or 0 in the lanes that wait. */
KERNEL __m256i take_symbol(Windows *windows, const Tables *tables, __m256i *waits, __m256i *bits)
{
    __m256i entry = look_up(windows, tables->entries);
    *waits = _mm256_or_si256(
        *waits, _mm256_cmpgt_epi32(_mm256_and_si256(entry, splat(0xff)), windows->bits_left));
    entry = _mm256_andnot_si256(*waits, entry);
    __m256i length = _mm256_and_si256(entry, splat(0xff));
    *bits = _mm256_srlv_epi32(windows->high, _mm256_sub_epi32(splat(32), length));
    drop_bits(windows, length);
    return entry;
}

KERNEL __m256i symbol_advance(__m256i entry)
{
    return _mm256_and_si256(_mm256_srli_epi32(entry, 8), splat(0xff));
}

/* The window is inverted, so a negative value's bits are its magnitude, and a positive value's bits
 * are the complement of its magnitude. */
KERNEL __m256i symbol_value(__m256i entry, __m256i bits)
{
    __m256i mask = _mm256_srli_epi32(entry, 16), positive = _mm256_andnot_si256(bits, mask);
    __m256i is_negative = _mm256_cmpgt_epi32(_mm256_and_si256(bits, mask), positive);
    return _mm256_sub_epi32(positive, _mm256_and_si256(is_negative, mask));
}

#endif
