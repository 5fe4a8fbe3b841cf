/* Entropy decoding in vectors of 16 lanes, with the Huffman tables in registers: the count of a
 * code's leading ones picks a group, and the few bits after them pick an entry in it. */
#include "base/cpu.h"

#if FL_X86
#include <immintrin.h>

#include "base/numeric.h"
#include "codec/jpeg/block.h"
#include "codec/jpeg/x86/lanes.h"

#define KERNEL static FL_ALWAYS_INLINE FL_TARGET_AVX512

enum {
    VECTORS = 2,
    COMMON_ENTRIES = 128, /* every step sees these; the first of a round sees all */
    MAX_ENTRIES = 1024,
    /* A table's number, times 16. Below it, a lane's selector holds its block's place in the MCU.
     */
    DC_TABLE = 16,
    CHROMA_TABLE = 32,
};

/* An entry, from the lowest bit: 5 bits for the length of code and value, 4 for the value's alone,
 * and 7 for the run. */
enum { VALUE_BITS_SHIFT = 5, RUN_SHIFT = 9, NO_CODE = 16 };

typedef struct Tables {
    /* By table and count of leading ones. The lowest 5 bits are the shift that leaves the group's
     * longest codes; the rest, added to the inverted code, give the entry. */
    _Alignas(64) uint16_t groups[64];
    _Alignas(64) uint16_t entries[MAX_ENTRIES + 64];
    _Alignas(64) uint32_t selector[16], next_selector[16]; /* at the start of an MCU's block */
    int mcu_blocks;
    int entry_count;
} Tables;

typedef struct Lanes {
    __m512i high, low; /* the window, inverted */
    __m512i room;      /* bits left in it */
    __m512i position;  /* of its end */
    __m512i out, end;  /* the next coefficient, in zigzag order from the scratch block */
    __m512i selector;
    __mmask16 active; /* The others' windows and selectors hold rubbish until the next round. */
} Lanes;

/* Where a table's codes have been read up to. */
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
    if (tables->entry_count + size > MAX_ENTRIES)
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
            *entry = (uint16_t)(run << RUN_SHIFT | value_bits << VALUE_BITS_SHIFT |
                                (length + value_bits));
    }
    return true;
}

KERNEL bool build_tables(Tables *tables, const FlJpegLaneWork *work)
{
    const FlJpegHeader *header = work->header;
    const FlJpegTables *source = work->tables;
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
    memset(tables->entries + tables->entry_count, 0, 64 * sizeof(uint16_t));
    tables->mcu_blocks = header->mcu_blocks;
    for (int block = 0; block < 16; block++)
        tables->selector[block] =
            block | DC_TABLE | (fl_jpeg_block_component(header, block) ? CHROMA_TABLE : 0);
    for (int block = 0; block < 16; block++)
        tables->next_selector[block] =
            tables->selector[block + 1 < header->mcu_blocks ? block + 1 : 0];
    return true;
}

/* Gives new pieces to the lanes that need one. */
KERNEL void take_pieces(Lanes *lanes, FlJpegQueue *queue)
{
    lanes->position = _mm512_sub_epi32(lanes->position, lanes->room);
    __mmask16 idle = _mm512_cmpeq_epi32_mask(lanes->out, lanes->end);
    int taken = queue->taken;
    __mmask16 takers = _pdep_u32(_bzhi_u32(0xffff, fl_min(queue->count - taken, 16)), idle);
    queue->taken += _mm_popcnt_u32(takers);
    lanes->position = _mm512_mask_expand_epi32(lanes->position, takers,
                                               _mm512_loadu_si512(queue->position + taken));
    lanes->out =
        _mm512_mask_expand_epi32(lanes->out, takers, _mm512_loadu_si512(queue->out + taken));
    lanes->end =
        _mm512_mask_expand_epi32(lanes->end, takers, _mm512_loadu_si512(queue->end + taken));
    lanes->active = takers | (__mmask16)~idle;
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

KERNEL void load_windows(Lanes *lanes, const FlJpegStream *stream)
{
    __m512i position = _mm512_min_epu32(lanes->position, _mm512_set1_epi32((int)stream->bits));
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
    lanes->high = _mm512_shldv_epi32(high, low, used);
    lanes->low = _mm512_shldv_epi32(low, ones, used);
    lanes->room = _mm512_sub_epi32(_mm512_set1_epi32(64), used);
    lanes->position = _mm512_add_epi32(position, lanes->room);
}

/* Pieces are whole MCUs, so a block's place in one is a remainder of its number. That comes from
 * the fractional part of the quotient, cut to 24 bits and rounded up. */
KERNEL void find_selectors(Lanes *lanes, const Tables *tables)
{
    __m512i block = _mm512_sub_epi32(_mm512_srli_epi32(lanes->out, 6), _mm512_set1_epi32(1));
    __m512i fraction =
        _mm512_mullo_epi32(block, _mm512_set1_epi32((int)(UINT32_MAX / tables->mcu_blocks + 1)));
    __m512i place = _mm512_srli_epi32(
        _mm512_mullo_epi32(_mm512_add_epi32(_mm512_srli_epi32(fraction, 8), _mm512_set1_epi32(1)),
                           _mm512_set1_epi32(tables->mcu_blocks)),
        24);
    __m512i selector = _mm512_permutexvar_epi32(place, _mm512_load_si512(tables->selector));
    lanes->selector =
        _mm512_mask_and_epi32(selector, _mm512_test_epi32_mask(lanes->out, _mm512_set1_epi32(63)),
                              selector, _mm512_set1_epi32(~DC_TABLE));
}

/* The upper half of each lane becomes zero. */
KERNEL __m512i look_up(const uint16_t *sixty_four, __m512i index)
{
    return _mm512_maskz_permutex2var_epi16(0x55555555, _mm512_load_si512(sixty_four), index,
                                           _mm512_load_si512(sixty_four + 32));
}

/* Bits of `a` where `mask` has ones, else of `b`. */
KERNEL __m512i select_bits(int mask, __m512i a, __m512i b)
{
    return _mm512_ternarylogic_epi32(a, b, _mm512_set1_epi32(mask), 0xe4);
}

/* Decodes at most one symbol in each lane. */
KERNEL void step(Lanes *lanes, const Tables *tables, bool sees_all, Decoded *decoded)
{
    const __m512i zero = _mm512_setzero_si512(), ones = _mm512_set1_epi32(-1);
    __m512i group =
        look_up(tables->groups, select_bits(15, _mm512_lzcnt_epi32(lanes->high), lanes->selector));
    __m512i index =
        _mm512_add_epi16(_mm512_shrdv_epi32(lanes->high, zero, group), _mm512_srai_epi16(group, 5));
    __mmask16 active = _mm512_mask_cmpneq_epi32_mask(lanes->active, lanes->out, lanes->end);
    __m512i entry = look_up(tables->entries, index);
    for (int first = 64; first < (sees_all ? tables->entry_count : COMMON_ENTRIES); first += 64)
        entry =
            _mm512_mask_mov_epi32(entry, _mm512_cmpge_epu32_mask(index, _mm512_set1_epi32(first)),
                                  look_up(tables->entries + first, index));
    if (!sees_all)
        active = _mm512_mask_cmplt_epu32_mask(active, index, _mm512_set1_epi32(COMMON_ENTRIES));

    /* Ones fill the window from below. If a code needs them, so does the code that they spell. */
    __m512i length = _mm512_and_si512(entry, _mm512_set1_epi32(31));
    lanes->active = active = _mm512_mask_cmple_epu32_mask(active, length, lanes->room);
    __m512i bits = _mm512_shldv_epi32(zero, lanes->high, entry);
    lanes->high = _mm512_shldv_epi32(lanes->high, lanes->low, entry);
    lanes->low = _mm512_shldv_epi32(lanes->low, ones, entry);
    lanes->room = _mm512_mask_sub_epi32(lanes->room, active, lanes->room, length);

    __m512i run = _mm512_srli_epi32(entry, RUN_SHIFT);
    __m512i longest_run = _mm512_andnot_si512(lanes->out, _mm512_set1_epi32(63));
    __m512i reached = _mm512_add_epi32(lanes->out, _mm512_min_epu32(run, longest_run));
    lanes->out = _mm512_mask_sub_epi32(lanes->out, active, reached, ones);
    __m512i next =
        _mm512_permutexvar_epi32(lanes->selector, _mm512_load_si512(tables->next_selector));
    lanes->selector = _mm512_mask_and_epi32(next, _mm512_cmplt_epu32_mask(run, longest_run),
                                            lanes->selector, _mm512_set1_epi32(~DC_TABLE));

    /* Inverted, a negative value's bits are its magnitude, and a positive one's the complement. */
    __m512i masks =
        _mm512_setr_epi32(0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 1023, 2047, 0, 0, 0, 0);
    __m512i mask = _mm512_permutexvar_epi32(_mm512_srli_epi32(entry, VALUE_BITS_SHIFT), masks);
    __m512i magnitude = _mm512_and_si512(bits, mask), value = _mm512_andnot_si512(bits, mask);
    value =
        _mm512_mask_sub_epi32(value, _mm512_cmpgt_epu32_mask(magnitude, value), zero, magnitude);
    __m512i slot = _mm512_permutexvar_epi8(reached, _mm512_loadu_si512(fl_jpeg_slots));
    _mm512_store_si512(decoded->offset,
                       _mm512_maskz_mov_epi32(active, select_bits(63, slot, reached)));
    _mm512_store_si512(decoded->value, value);
}

FL_TARGET_AVX512 FlStatus fl_jpeg_run_vector_lanes_avx512(const FlJpegLaneWork *work,
                                                          FlArena *arena)
{
    Tables tables;
    FlJpegQueue queue;
    if (!build_tables(&tables, work))
        return FL_DECLINED;
    if (!fl_jpeg_queue_init(&queue, work, arena))
        return FL_NO_MEMORY;
    int16_t *coefficients = work->blocks - 64;
    Decoded decoded[STEPS][VECTORS] = {0};
    Lanes lanes[VECTORS] = {0};
    for (;;) {
        unsigned busy = 0;
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++) {
            take_pieces(&lanes[v], &queue);
            find_selectors(&lanes[v], &tables);
            busy |= lanes[v].active;
            load_windows(&lanes[v], work->stream);
        }
        if (!busy)
            break;
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++) {
            spread(&decoded[0][v], 16, coefficients);
            step(&lanes[v], &tables, true, &decoded[0][v]);
        }
        for (int i = 1; i < STEPS; i++) {
#pragma GCC unroll 4
            for (int v = 0; v < VECTORS; v++) {
                spread(&decoded[i][v], 16, coefficients);
                step(&lanes[v], &tables, false, &decoded[i][v]);
            }
        }
    }
    for (int i = 0; i < STEPS * VECTORS; i++)
        spread(&decoded[i / VECTORS][i % VECTORS], 16, coefficients);
    return FL_OK;
}
#endif
