/* Entropy-decodes in vectors of 8 lanes. */
#include "base/cpu.h"

#if FL_X86
#include "codec/jpeg/block.h"
#include "codec/jpeg/x86/symbols_avx2.h"

enum { VECTORS = 4 };

typedef struct Lanes {
    Windows windows;
    Vector position; /* The windows end at this bit. */
    Vector out, end; /* These are as in the queue. */
    __m256i selector;
} Lanes;

/* The first n + 1 of these, combined by exclusive or, turn positions 16n and on into slots. */
typedef struct SlotMap {
    __m256i sixteen[4];
} SlotMap;

KERNEL SlotMap map_slots(void)
{
    SlotMap map;
    uint8_t differences[64];
    for (int k = 0; k < 64; k++)
        differences[k] = k ^ fl_jpeg_slots[k] ^ (k < 16 ? 0 : (k - 16) ^ fl_jpeg_slots[k - 16]);
    for (int i = 0; i < 4; i++)
        map.sixteen[i] = _mm256_broadcastsi128_si256(_mm_loadu_si128((__m128i *)differences + i));
    return map;
}

KERNEL __m256i to_slot(const SlotMap *map, __m256i coefficient)
{
    __m256i k = _mm256_and_si256(coefficient, splat(63));
    for (int i = 0; i < 4; i++) {
        coefficient = _mm256_xor_si256(coefficient, _mm256_shuffle_epi8(map->sixteen[i], k));
        k = _mm256_sub_epi8(k, _mm256_set1_epi8(16));
    }
    return coefficient;
}

/* Gives new pieces to the lanes that need one, and says whether any lane has work. A lane that
 * ends a piece ends an MCU, so its selector is right for the next. */
KERNEL bool take_pieces(Lanes *lanes, FlJpegQueue *queue)
{
    lanes->position.all = _mm256_sub_epi32(lanes->position.all, lanes->windows.bits_left);
    unsigned idle = lane_bits(_mm256_cmpeq_epi32(lanes->out.all, lanes->end.all));
    for (; idle && queue->taken < queue->count; idle &= idle - 1, queue->taken++) {
        int i = __builtin_ctz(idle);
        lanes->position.lane[i] = queue->position[queue->taken];
        lanes->out.lane[i] = queue->out[queue->taken];
        lanes->end.lane[i] = queue->end[queue->taken];
    }
    return idle != 0xff;
}

KERNEL void step(Lanes *lanes, const Tables *tables, const SlotMap *map, Decoded *decoded)
{
    __m256i out = lanes->out.all, waits = _mm256_cmpeq_epi32(out, lanes->end.all), bits;
    __m256i entry = take_symbol(&lanes->windows, tables, &waits, &bits);
    __m256i next_block = _mm256_sub_epi32(_mm256_or_si256(out, splat(63)), splat(-1));
    lanes->out.all = out =
        _mm256_min_epu32(_mm256_add_epi32(out, symbol_advance(entry)), next_block);

    __m256i ac = _mm256_permutevar8x32_epi32(tables->ac_selector.all, lanes->selector);
    __m256i next_dc = _mm256_permutevar8x32_epi32(tables->next_dc_selector.all, lanes->selector);
    lanes->selector = _mm256_blendv_epi8(_mm256_blendv_epi8(ac, lanes->selector, waits), next_dc,
                                         _mm256_cmpeq_epi32(out, next_block));
    find_index(&lanes->windows, lanes->selector);

    __m256i offset = to_slot(map, _mm256_add_epi32(out, splat(-1)));
    _mm256_store_si256((__m256i *)decoded->offset, _mm256_andnot_si256(waits, offset));
    _mm256_store_si256((__m256i *)decoded->value, symbol_value(entry, bits));
}

FL_TARGET_AVX2 FlStatus fl_jpeg_run_vector_lanes_avx2(const FlJpegLaneWork *work, FlArena *arena)
{
    Tables tables;
    FlJpegQueue queue;
    if (!build_tables(&tables, work->header, work->tables))
        return FL_DECLINED;
    if (!fl_jpeg_queue_init(&queue, work, arena))
        return FL_NO_MEMORY;
    int16_t *coefficients = work->blocks - 64;
    SlotMap map = map_slots();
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
        for (int v = 0; v < VECTORS; v++) {
            lanes[v].position.all =
                load_windows(&lanes[v].windows, work->stream, lanes[v].position.all);
            find_index(&lanes[v].windows, lanes[v].selector);
        }
        for (unsigned i = 0; i < STEPS * VECTORS; i++) {
            spread(&decoded[i], 8, coefficients);
            step(&lanes[i % VECTORS], &tables, &map, &decoded[i]);
        }
    }
    for (int i = 0; i < STEPS * VECTORS; i++)
        spread(&decoded[i], 8, coefficients);
    return FL_OK;
}
#endif
