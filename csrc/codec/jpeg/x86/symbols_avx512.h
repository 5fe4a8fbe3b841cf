/* Reads Huffman symbols in vectors of 16 lanes, with the tables in registers: the count of a code's
 * leading ones picks a group, and the few bits after them pick an entry in it. */
#ifndef FL_CODEC_JPEG_X86_SYMBOLS_AVX512_H
#define FL_CODEC_JPEG_X86_SYMBOLS_AVX512_H

#include <immintrin.h>

#include "codec/jpeg/x86/lanes.h"

#define KERNEL static FL_ALWAYS_INLINE FL_TARGET_AVX512

enum {
    /* Every step searches these entries. The first step of a round searches all. */
    COMMON_ENTRIES = 128,
    MAX_ENTRIES = 1024,
};

/* A selector holds a table's number, times 16, and below that its block's place in the MCU. */
enum { DC_TABLE = 16, CHROMA_TABLE = 32 };

/* From the lowest bit, an entry has 5 bits for the length of code and value, 4 for the value's
 * alone, and 7 for the run. */
enum {
    VALUE_BITS_SHIFT = 5,
    RUN_SHIFT = 9,
    END_RUN = 127,
    NO_CODE = 15 << VALUE_BITS_SHIFT | 16, /* It reads as a huge value. */
};

typedef struct Tables {
    /* These are indexed by table and count of leading ones. The lowest 5 bits are the shift that
     * leaves the group's longest codes; the rest, added to the inverted code, give the entry. */
    _Alignas(64) uint16_t groups[64];
    _Alignas(64) uint16_t entries[MAX_ENTRIES + COMMON_ENTRIES];
    /* These apply at the start of each block of an MCU. */
    _Alignas(64) uint32_t selector[16], next_selector[16];
    int mcu_blocks;
    int entry_count;
} Tables;

typedef struct Windows {
    __m512i high, low; /* These are inverted. */
    __m512i bits_left;
} Windows;

/* Says how far a table's codes have been read. */
typedef struct Cursor {
    const FlJpegCodes *codes;
    int length;
} Cursor;

/* Adds the codes that start with `ones` ones and a zero. */
KERNEL bool add_group(Tables *tables, int table, int ones, Cursor *cursor)
{
    const FlJpegCodes *codes = cursor->codes;
    uint32_t first = 0x10000 - (0x10000 >> ones), end = 0x10000 - (0x8000 >> ones);
    uint32_t used_end = end < codes->limit[16] ? end : codes->limit[16];
    if (first >= used_end)
        return true;
    while (codes->limit[cursor->length] <= first)
        cursor->length++;
    int longest = cursor->length;
    while (codes->limit[longest] < used_end)
        longest++;
    int size = 1 << (longest - ones - 1);
    if (tables->entry_count + size > MAX_ENTRIES - 2)
        return false;
    /* Inverted, the group's codes run down from 2 * size - 1 to size. */
    tables->groups[table + ones] = (uint16_t)((tables->entry_count - size) * 32 + 32 - longest);
    tables->entry_count += size;
    uint16_t *entry = tables->entries + tables->entry_count;
    for (uint32_t top = first; top < end; top += 0x10000 >> longest) {
        int run, value_bits;
        *--entry = NO_CODE;
        if (top >= used_end)
            continue;
        while (codes->limit[cursor->length] <= top)
            cursor->length++;
        int length = cursor->length;
        int byte = codes->table[(int)(top >> (16 - length)) + codes->offset[length]];
        if (fl_jpeg_split_symbol(byte, codes->is_ac, &run, &value_bits))
            *entry = (uint16_t)((run == FL_JPEG_END_OF_BLOCK ? END_RUN : run) << RUN_SHIFT |
                                value_bits << VALUE_BITS_SHIFT | (length + value_bits));
    }
    return true;
}

/* A group without codes leads to the entries after the last, by the window's first bit. */
KERNEL void close_tables(Tables *tables)
{
    for (int i = 0; i < COMMON_ENTRIES; i++)
        tables->entries[tables->entry_count + i] = NO_CODE;
    for (int i = 0; i < 64; i++) {
        if (!tables->groups[i])
            tables->groups[i] = (uint16_t)(tables->entry_count * 32 + 31);
    }
    tables->entry_count += 2;
}

/* Returns false if the Huffman tables are too many or too lopsided to fit. */
KERNEL bool build_tables(Tables *tables, const FlJpegHeader *header, const FlJpegTables *source)
{
    bool color = header->components == 3;
    if (color && (source->dc[1] != source->dc[2] || source->ac[1] != source->ac[2]))
        return false;
    Cursor cursors[4];
    for (int t = 0; t < 4; t++)
        cursors[t] =
            (Cursor){&source->codes[(t % 2 ? source->dc : source->ac)[color ? t / 2 : 0]], 1};
    memset(tables->groups, 0, sizeof tables->groups);
    tables->entry_count = 0;
    /* Each further leading one halves a code's frequency, so this puts the common entries first. */
    for (int ones = 0; ones < 16; ones++) {
        for (int t = 0; t < (color ? 4 : 2); t++) {
            if (!add_group(tables, t * 16, ones, &cursors[t]))
                return false;
        }
    }
    close_tables(tables);
    tables->mcu_blocks = header->mcu_blocks;
    for (int block = 0; block < 16; block++)
        tables->selector[block] =
            block | DC_TABLE | (fl_jpeg_block_component(header, block) ? CHROMA_TABLE : 0);
    for (int block = 0; block < 16; block++)
        tables->next_selector[block] =
            tables->selector[block + 1 < header->mcu_blocks ? block + 1 : 0];
    return true;
}

KERNEL __m512i load_eight(const uint8_t *bytes, const volatile uint32_t *offsets)
{
    __m512i words = _mm512_setzero_si512();
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) {
        int64_t word;
        memcpy(&word, bytes + offsets[i], sizeof word);
        words = _mm512_mask_broadcastq_epi64(words, 1 << i, _mm_cvtsi64_si128(word));
    }
    return words;
}

/* Loads each lane's next bits, and returns the position at which they end. */
KERNEL __m512i load_windows(Windows *windows, const FlJpegStream *stream, __m512i position)
{
    position = _mm512_min_epu32(position, _mm512_set1_epi32((int)stream->bits));
    _Alignas(64) uint32_t offsets[16];
    _mm512_store_si512(offsets, _mm512_srli_epi32(position, 3));
    __m512i first = load_eight(stream->bytes, offsets),
            second = load_eight(stream->bytes, offsets + 8);

    __m512i lane = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m512i high_bytes = _mm512_add_epi32(_mm512_mullo_epi32(lane, _mm512_set1_epi32(0x08080808)),
                                          _mm512_set1_epi32(0x00010203));
    __m512i low_bytes = _mm512_add_epi32(high_bytes, _mm512_set1_epi32(0x04040404));
    __m512i ones = _mm512_set1_epi32(-1), used = _mm512_and_si512(position, _mm512_set1_epi32(7));
    __m512i high = _mm512_xor_si512(_mm512_permutex2var_epi8(first, high_bytes, second), ones);
    __m512i low = _mm512_xor_si512(_mm512_permutex2var_epi8(first, low_bytes, second), ones);
    windows->high = _mm512_shldv_epi32(high, low, used);
    windows->low = _mm512_shldv_epi32(low, ones, used);
    windows->bits_left = _mm512_sub_epi32(_mm512_set1_epi32(64), used);
    return _mm512_add_epi32(position, windows->bits_left);
}

/* The upper half of each lane becomes zero. */
KERNEL __m512i look_up(const uint16_t *sixty_four, __m512i index)
{
    return _mm512_maskz_permutex2var_epi16(0x55555555, _mm512_load_si512(sixty_four), index,
                                           _mm512_load_si512(sixty_four + 32));
}

/* Returns the bits of `a` where `mask` has ones, and the bits of `b` elsewhere. */
KERNEL __m512i select_bits(int mask, __m512i a, __m512i b)
{
    return _mm512_ternarylogic_epi32(a, b, _mm512_set1_epi32(mask), 0xe4);
}

/* Lanes whose code is not among the entries seen become inactive. Sixteen ones, which are no code,
 * give any entry. */
KERNEL __m512i find_entry(const Windows *windows, const Tables *tables, __m512i selector,
                          bool sees_all, __mmask16 *active)
{
    __m512i group =
        look_up(tables->groups, select_bits(15, _mm512_lzcnt_epi32(windows->high), selector));
    __m512i index =
        _mm512_add_epi16(_mm512_shrdv_epi32(windows->high, _mm512_setzero_si512(), group),
                         _mm512_srai_epi16(group, 5));
    __m512i entry = look_up(tables->entries, index);
    for (int first = 64; first < (sees_all ? tables->entry_count : COMMON_ENTRIES); first += 64)
        entry =
            _mm512_mask_mov_epi32(entry, _mm512_cmpge_epu32_mask(index, _mm512_set1_epi32(first)),
                                  look_up(tables->entries + first, index));
    if (!sees_all)
        *active = _mm512_mask_cmplt_epu32_mask(*active, index, _mm512_set1_epi32(COMMON_ENTRIES));
    return entry;
}

/* Takes the bits of the entry's code and value. A lane that has too few bits left becomes inactive,
 * and the window of an inactive lane is undefined. */
KERNEL __m512i take_bits(Windows *windows, __m512i entry, __mmask16 *active)
{
    /* Ones fill the window from below. If the true code is longer than the bits left, so is the
     * code that those ones complete. */
    __m512i length = _mm512_and_si512(entry, _mm512_set1_epi32(31));
    *active = _mm512_mask_cmple_epu32_mask(*active, length, windows->bits_left);
    __m512i bits = _mm512_shldv_epi32(_mm512_setzero_si512(), windows->high, entry);
    windows->high = _mm512_shldv_epi32(windows->high, windows->low, entry);
    windows->low = _mm512_shldv_epi32(windows->low, _mm512_set1_epi32(-1), entry);
    windows->bits_left =
        _mm512_mask_sub_epi32(windows->bits_left, *active, windows->bits_left, length);
    return bits;
}

KERNEL __m512i value_mask(__m512i entry)
{
    __m512i masks =
        _mm512_setr_epi32(0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 1023, 2047, 0, 0, 0, 0x7fff);
    return _mm512_permutexvar_epi32(_mm512_srli_epi32(entry, VALUE_BITS_SHIFT), masks);
}

/* The window is inverted, so a negative value's bits are its magnitude, and a positive value's bits
 * are the complement of its magnitude. */
KERNEL __m512i symbol_value(__m512i entry, __m512i bits)
{
    __m512i mask = value_mask(entry);
    __m512i negative = _mm512_and_si512(bits, mask), positive = _mm512_andnot_si512(bits, mask);
    return _mm512_mask_sub_epi32(positive, _mm512_cmpgt_epu32_mask(negative, positive),
                                 _mm512_setzero_si512(), negative);
}

KERNEL __m512i symbol_magnitude(__m512i entry, __m512i bits)
{
    __m512i mask = value_mask(entry);
    return _mm512_max_epu32(_mm512_and_si512(bits, mask), _mm512_andnot_si512(bits, mask));
}

#endif
