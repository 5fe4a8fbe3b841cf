/* Entropy-decodes in vectors of 16 lanes. */
#include "base/cpu.h"

#if FL_X86
#include "base/numeric.h"
#include "codec/jpeg/block.h"
#include "codec/jpeg/x86/symbols_avx512.h"

enum { VECTORS = 2 };

typedef struct Lanes {
    Windows windows;
    __m512i position; /* The windows end at this bit. */
    __m512i out, end; /* These are the next coefficient, in zigzag order from the scratch block. */
    __m512i selector;
    /* The other lanes' windows and selectors are undefined until the next round. */
    __mmask16 active;
} Lanes;

/* Gives new pieces to the lanes that need one. */
KERNEL void take_pieces(Lanes *lanes, FlJpegQueue *queue)
{
    lanes->position = _mm512_sub_epi32(lanes->position, lanes->windows.bits_left);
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

/* Decodes at most one symbol in each lane. */
KERNEL void step(Lanes *lanes, const Tables *tables, bool sees_all, Decoded *decoded)
{
    __mmask16 active = _mm512_mask_cmpneq_epi32_mask(lanes->active, lanes->out, lanes->end);
    __m512i entry = find_entry(&lanes->windows, tables, lanes->selector, sees_all, &active);
    __m512i bits = take_bits(&lanes->windows, entry, &active);
    lanes->active = active;

    __m512i run = _mm512_srli_epi32(entry, RUN_SHIFT);
    __m512i longest_run = _mm512_andnot_si512(lanes->out, _mm512_set1_epi32(63));
    __m512i reached = _mm512_add_epi32(lanes->out, _mm512_min_epu32(run, longest_run));
    lanes->out = _mm512_mask_sub_epi32(lanes->out, active, reached, _mm512_set1_epi32(-1));
    __m512i next =
        _mm512_permutexvar_epi32(lanes->selector, _mm512_load_si512(tables->next_selector));
    lanes->selector = _mm512_mask_and_epi32(next, _mm512_cmplt_epu32_mask(run, longest_run),
                                            lanes->selector, _mm512_set1_epi32(~DC_TABLE));

    __m512i slot = _mm512_permutexvar_epi8(reached, _mm512_loadu_si512(fl_jpeg_slots));
    _mm512_store_si512(decoded->offset,
                       _mm512_maskz_mov_epi32(active, select_bits(63, slot, reached)));
    _mm512_store_si512(decoded->value, symbol_value(entry, bits));
}

FL_TARGET_AVX512 FlStatus fl_jpeg_run_vector_lanes_avx512(const FlJpegLaneWork *work,
                                                          FlArena *arena)
{
    Tables tables;
    FlJpegQueue queue;
    if (!build_tables(&tables, work->header, work->tables))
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
            lanes[v].position = load_windows(&lanes[v].windows, work->stream, lanes[v].position);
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
