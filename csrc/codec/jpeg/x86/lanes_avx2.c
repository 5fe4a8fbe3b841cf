/* Entropy decoding in vectors of 8 lanes.
 *
 * A long Huffman code is a run of ones and a few more bits. Inverted and converted to a float, the
 * run becomes the exponent and those bits the mantissa, so one small look-up finds every code. */
#include "base/cpu.h"

#if FL_X86
#include <immintrin.h>

#include "codec/jpeg/block.h"
#include "codec/jpeg/x86/lanes.h"

#define KERNEL static FL_ALWAYS_INLINE FL_TARGET_AVX2

enum {
    VECTORS = 4,
    MANTISSA_BITS = 6,
    TABLE_SIZE = 17 << MANTISSA_BITS,
    INDEX_SHIFT = 23 - MANTISSA_BITS, /* from a float's bits */
    FLOAT_BIAS = 127,
};

/* An entry, from the lowest bit: 8 bits for the length of code and value, 8 for the run plus one,
 * and 16 for a mask of the value's bits. */
enum { NO_CODE = 1 << 8 | 16 };

/* A selector, added to the float's bits, moves them to a table. Its lowest bits, which the index
 * drops, hold the block's place in the MCU. */
typedef struct Tables {
    __m256i ac_selector, next_dc_selector; /* by that place */
    uint32_t first_selector;
    /* To be combined by exclusive or: each sixteen positions' differences from their slots, less
     * those of the sixteen before. */
    __m256i to_slot[4];
    uint32_t entries[FL_JPEG_MAX_TABLES * TABLE_SIZE];
} Tables;

typedef union Vector {
    __m256i all;
    uint32_t lane[8];
} Vector;

typedef struct Lanes {
    __m256i high, low; /* the window, inverted */
    __m256i room;      /* bits left in it */
    Vector position;   /* of its end */
    Vector out, end;   /* as in the queue */
    __m256i selector;
    volatile Vector index; /* of the next entry; volatile for the same reason as in spread() */
} Lanes;

KERNEL __m256i splat(int value)
{
    return _mm256_set1_epi32(value);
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
                entry[j] = ((1u << value_bits) - 1) << 16 | (run + 1) << 8 | (length + value_bits);
        }
    }
    return true;
}

KERNEL uint32_t make_selector(int table, int block)
{
    return (uint32_t)(table * TABLE_SIZE - (FLOAT_BIAS << MANTISSA_BITS)) << INDEX_SHIFT | block;
}

KERNEL bool build_tables(Tables *tables, const FlJpegLaneWork *work)
{
    const FlJpegHeader *header = work->header;
    const FlJpegTables *source = work->tables;
    for (int i = 0; i < source->count; i++) {
        if (!build_entries(tables->entries + i * TABLE_SIZE, &source->codes[i]))
            return false;
    }
    Vector ac = {0}, next_dc = {0};
    for (int block = 0; block < header->mcu_blocks; block++) {
        int next = (block + 1) % header->mcu_blocks;
        ac.lane[block] = make_selector(source->ac[fl_jpeg_block_component(header, block)], block);
        next_dc.lane[block] =
            make_selector(source->dc[fl_jpeg_block_component(header, next)], next);
    }
    tables->ac_selector = ac.all;
    tables->next_dc_selector = next_dc.all;
    tables->first_selector = make_selector(source->dc[0], 0);
    uint8_t differences[64];
    for (int k = 0; k < 64; k++)
        differences[k] = k ^ fl_jpeg_slots[k] ^ (k < 16 ? 0 : (k - 16) ^ fl_jpeg_slots[k - 16]);
    for (int i = 0; i < 4; i++)
        tables->to_slot[i] =
            _mm256_broadcastsi128_si256(_mm_loadu_si128((__m128i *)differences + i));
    return true;
}

/* Gives new pieces to the lanes that need one, and says whether any lane has work. A lane that
 * ends a piece ends an MCU, so its selector is right for the next. */
KERNEL bool take_pieces(Lanes *lanes, FlJpegQueue *queue)
{
    lanes->position.all = _mm256_sub_epi32(lanes->position.all, lanes->room);
    unsigned idle =
        _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(lanes->out.all, lanes->end.all)));
    for (; idle && queue->taken < queue->count; idle &= idle - 1, queue->taken++) {
        int i = __builtin_ctz(idle);
        lanes->position.lane[i] = queue->position[queue->taken];
        lanes->out.lane[i] = queue->out[queue->taken];
        lanes->end.lane[i] = queue->end[queue->taken];
    }
    return idle != 0xff;
}

KERNEL void find_index(Lanes *lanes)
{
    __m256i top = _mm256_or_si256(_mm256_srli_epi32(lanes->high, 15), splat(1));
    __m256i bits = _mm256_castps_si256(_mm256_cvtepi32_ps(top));
    lanes->index.all = _mm256_srli_epi32(_mm256_add_epi32(bits, lanes->selector), INDEX_SHIFT);
}

KERNEL __m256i load_word(const uint8_t *bytes)
{
    int64_t word;
    memcpy(&word, bytes, sizeof word);
    return _mm256_set1_epi64x(word);
}

/* For lanes 0, 1, 4 and 5 from `offsets`, with the first bit highest and inverted. */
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

KERNEL void drop_bits(Lanes *lanes, __m256i count)
{
    lanes->high =
        _mm256_or_si256(_mm256_sllv_epi32(lanes->high, count),
                        _mm256_srlv_epi32(lanes->low, _mm256_sub_epi32(splat(32), count)));
    lanes->low = _mm256_sllv_epi32(lanes->low, count);
    lanes->room = _mm256_sub_epi32(lanes->room, count);
}

KERNEL void load_windows(Lanes *lanes, const FlJpegStream *stream)
{
    __m256i position = _mm256_min_epu32(lanes->position.all, splat((int)stream->bits));
    volatile Vector offsets;
    offsets.all = _mm256_srli_epi32(position, 3);
    __m256 first = load_four(stream->bytes, offsets.lane),
           second = load_four(stream->bytes, offsets.lane + 2);
    lanes->high = _mm256_castps_si256(_mm256_shuffle_ps(first, second, 0x88));
    lanes->low = _mm256_castps_si256(_mm256_shuffle_ps(first, second, 0xdd));
    lanes->room = splat(64);
    drop_bits(lanes, _mm256_and_si256(position, splat(7)));
    lanes->position.all = _mm256_add_epi32(position, lanes->room);
    find_index(lanes);
}

KERNEL __m256i look_up(const uint32_t *entries, const volatile uint32_t *index)
{
    __m256i pairs[4];
    for (int i = 0; i < 4; i++)
        pairs[i] = _mm256_blend_epi32(splat((int)entries[index[2 * i]]),
                                      splat((int)entries[index[2 * i + 1]]), 0xaa);
    return _mm256_blend_epi32(_mm256_blend_epi32(pairs[0], pairs[1], 0xcc),
                              _mm256_blend_epi32(pairs[2], pairs[3], 0xcc), 0xf0);
}

KERNEL __m256i to_slot(const Tables *tables, __m256i coefficient)
{
    __m256i k = _mm256_and_si256(coefficient, splat(63));
    for (int i = 0; i < 4; i++) {
        coefficient = _mm256_xor_si256(coefficient, _mm256_shuffle_epi8(tables->to_slot[i], k));
        k = _mm256_sub_epi8(k, _mm256_set1_epi8(16));
    }
    return coefficient;
}

/* Decodes at most one symbol in each lane. */
KERNEL void step(Lanes *lanes, const Tables *tables, Decoded *decoded)
{
    /* Zeros fill the window from below. If a code needs them, so does what they spell. */
    __m256i entry = look_up(tables->entries, lanes->index.lane), out = lanes->out.all;
    __m256i length = _mm256_and_si256(entry, splat(0xff));
    __m256i waits = _mm256_or_si256(_mm256_cmpgt_epi32(length, lanes->room),
                                    _mm256_cmpeq_epi32(out, lanes->end.all));
    length = _mm256_andnot_si256(waits, length);
    __m256i bits = _mm256_srlv_epi32(lanes->high, _mm256_sub_epi32(splat(32), length));
    drop_bits(lanes, length);

    __m256i advance =
        _mm256_andnot_si256(waits, _mm256_and_si256(_mm256_srli_epi32(entry, 8), splat(0xff)));
    __m256i next_block = _mm256_sub_epi32(_mm256_or_si256(out, splat(63)), splat(-1));
    lanes->out.all = out = _mm256_min_epu32(_mm256_add_epi32(out, advance), next_block);
    __m256i within = _mm256_blendv_epi8(
        _mm256_permutevar8x32_epi32(tables->ac_selector, lanes->selector), lanes->selector, waits);
    lanes->selector = _mm256_blendv_epi8(
        within, _mm256_permutevar8x32_epi32(tables->next_dc_selector, lanes->selector),
        _mm256_cmpeq_epi32(out, next_block));
    find_index(lanes);

    /* Inverted, a negative value's bits are its magnitude, and a positive one's the complement. */
    __m256i mask = _mm256_srli_epi32(entry, 16), value = _mm256_andnot_si256(bits, mask);
    __m256i negative = _mm256_cmpgt_epi32(_mm256_and_si256(bits, mask), value);
    _mm256_store_si256((__m256i *)decoded->value,
                       _mm256_sub_epi32(value, _mm256_and_si256(negative, mask)));
    _mm256_store_si256(
        (__m256i *)decoded->offset,
        _mm256_andnot_si256(waits, to_slot(tables, _mm256_add_epi32(out, splat(-1)))));
}

FL_TARGET_AVX2 FlStatus fl_jpeg_run_vector_lanes_avx2(const FlJpegLaneWork *work, FlArena *arena)
{
    Tables tables;
    FlJpegQueue queue;
    if (!build_tables(&tables, work))
        return FL_DECLINED;
    if (!fl_jpeg_queue_init(&queue, work, arena))
        return FL_NO_MEMORY;
    int16_t *coefficients = work->blocks - 64;
    Decoded decoded[STEPS * VECTORS] = {0};
    Lanes lanes[VECTORS] = {0};
    for (int v = 0; v < VECTORS; v++)
        lanes[v].selector = splat((int)tables.first_selector);
    for (;;) {
        bool busy = false;
        for (int v = 0; v < VECTORS; v++)
            busy |= take_pieces(&lanes[v], &queue);
        if (!busy)
            break;
        for (int v = 0; v < VECTORS; v++)
            load_windows(&lanes[v], work->stream);
        for (unsigned i = 0; i < STEPS * VECTORS; i++) {
            spread(&decoded[i], 8, coefficients);
            step(&lanes[i % VECTORS], &tables, &decoded[i]);
        }
    }
    for (int i = 0; i < STEPS * VECTORS; i++)
        spread(&decoded[i], 8, coefficients);
    return FL_OK;
}
#endif
