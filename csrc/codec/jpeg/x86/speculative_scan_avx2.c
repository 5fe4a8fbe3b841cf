/* Runs the speculative scan in vectors of 8 lanes. */
#include "base/cpu.h"

#if FL_X86
#include "base/numeric.h"
#include "codec/jpeg/x86/speculative_scan_lanes.h"
#include "codec/jpeg/x86/symbols_avx2.h"

enum { VECTORS = FL_JPEG_SPECULATIVE_LANES / 8 };

/* Holds the largest quantiser of each four zigzag positions, and at least 1. */
typedef struct Ceilings {
    __m256i luma, chroma;
    /* For each place in the MCU, it makes a shuffle of `luma` give 0 if the block is chroma. */
    Vector picker;
} Ceilings;

typedef struct Lanes {
    Windows windows;
    __m256i position, end;
    Vector summary;
    __m256i last_summary;
    __m256i busy;
    __m256i selector, picker;
    __m256i k; /* This is the next zigzag position; 64 or more while waiting. */
    __m256i dc, sum;
    __m256 squares;
} Lanes;

KERNEL bool find_ceilings(Ceilings *ceilings, const FlJpegHeader *header)
{
    uint8_t largest[2][16];
    memset(largest, 1, sizeof largest);
    for (int c = 0; c < header->components; c++) {
        for (int k = 1; k < 64; k++) {
            int quantiser = header->component[c].quantiser[k];
            if (quantiser > UINT8_MAX)
                return false;
            largest[c > 0][k / 4] = (uint8_t)fl_max(largest[c > 0][k / 4], quantiser);
        }
    }
    ceilings->luma = _mm256_broadcastsi128_si256(_mm_loadu_si128((__m128i *)largest[0]));
    ceilings->chroma = _mm256_broadcastsi128_si256(_mm_loadu_si128((__m128i *)largest[1]));
    for (int block = 0; block < 8; block++)
        ceilings->picker.lane[block] =
            fl_jpeg_block_component(header, block) ? 0x80808080 : 0x80808000;
    return true;
}

KERNEL void add_term(Lanes *lanes, const Ceilings *ceilings, __m256i magnitude)
{
    __m256i four =
        _mm256_or_si256(_mm256_srli_epi32(_mm256_add_epi32(lanes->k, splat(-1)), 2), lanes->picker);
    __m256i quantiser =
        _mm256_or_si256(_mm256_shuffle_epi8(ceilings->luma, four),
                        _mm256_shuffle_epi8(ceilings->chroma, _mm256_xor_si256(four, splat(0x80))));
    __m256i term = _mm256_madd_epi16(magnitude, quantiser);
    __m256 real = _mm256_cvtepi32_ps(term);
    lanes->sum = _mm256_add_epi32(lanes->sum, term);
    lanes->squares = _mm256_fmadd_ps(real, real, lanes->squares);
}

KERNEL void step(Lanes *lanes, const Tables *tables, const Ceilings *ceilings, bool first)
{
    __m256i waits = _mm256_cmpgt_epi32(lanes->k, splat(63)), bits;
    __m256i entry = take_symbol(&lanes->windows, tables, &waits, &bits);
    __m256i magnitude = symbol_magnitude(entry, bits);
    if (first) {
        __m256i is_dc = _mm256_cmpeq_epi32(lanes->k, _mm256_setzero_si256());
        lanes->dc = _mm256_blendv_epi8(lanes->dc, symbol_value(entry, bits), is_dc);
        magnitude = _mm256_andnot_si256(is_dc, magnitude);
        lanes->selector = _mm256_permutevar8x32_epi32(tables->ac_selector.all, lanes->selector);
        lanes->picker = _mm256_permutevar8x32_epi32(ceilings->picker.all, lanes->selector);
    }
    find_index(&lanes->windows, lanes->selector);
    lanes->k = _mm256_add_epi32(lanes->k, symbol_advance(entry));
    add_term(lanes, ceilings, magnitude);
}

/* No sample moves by more than a quarter of the terms' sum, or by the root of their squares'. */
KERNEL __m256i ac_bound(const Lanes *lanes)
{
    __m256 root = _mm256_fmadd_ps(_mm256_sqrt_ps(lanes->squares), _mm256_set1_ps(4),
                                  _mm256_set1_ps(ROUNDING_MARGIN));
    __m256i bound = _mm256_min_epu32(lanes->sum, _mm256_cvttps_epi32(root));
    __m256i overran = _mm256_and_si256(_mm256_cmpgt_epi32(lanes->k, splat(64)),
                                       _mm256_cmpgt_epi32(splat(END_ADVANCE), lanes->k));
    return _mm256_min_epu32(_mm256_or_si256(bound, overran), splat(UINT16_MAX));
}

/* Every lane writes its summary; one whose block has not ended will write it again. */
KERNEL void write_summaries(const Lanes *lanes, FlJpegBlockSummary *summaries)
{
    __m256i rest = _mm256_blend_epi16(lanes->dc, _mm256_slli_epi32(ac_bound(lanes), 16), 0xaa);
    volatile union {
        __m256i halves[2];
        uint64_t summary[8];
    } made;
    made.halves[0] = _mm256_unpacklo_epi32(lanes->position, rest);
    made.halves[1] = _mm256_unpackhi_epi32(lanes->position, rest);
    const volatile uint32_t *place = lanes->summary.lane;
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) {
        uint64_t summary = made.summary[i % 2 + i / 4 * 2 + i / 2 % 2 * 4];
        memcpy(summaries + place[i], &summary, sizeof summary);
    }
}

KERNEL void finish_round(Lanes *lanes, const Tables *tables, FlJpegBlockSummary *summaries)
{
    lanes->position = _mm256_sub_epi32(lanes->position, lanes->windows.bits_left);
    write_summaries(lanes, summaries);
    __m256i ended = _mm256_cmpgt_epi32(lanes->k, splat(63));
    lanes->summary.all = _mm256_sub_epi32(lanes->summary.all, _mm256_and_si256(ended, lanes->busy));
    lanes->busy = _mm256_and_si256(
        lanes->busy, _mm256_and_si256(_mm256_cmpgt_epi32(lanes->end, lanes->position),
                                      _mm256_cmpgt_epi32(lanes->last_summary, lanes->summary.all)));
    lanes->k = _mm256_blendv_epi8(splat(64), _mm256_andnot_si256(ended, lanes->k), lanes->busy);
    lanes->sum = _mm256_andnot_si256(ended, lanes->sum);
    lanes->squares = _mm256_andnot_ps(_mm256_castsi256_ps(ended), lanes->squares);
    lanes->selector = _mm256_blendv_epi8(
        lanes->selector, _mm256_permutevar8x32_epi32(tables->next_dc_selector.all, lanes->selector),
        ended);
}

KERNEL void run_rounds(Lanes *lanes, const Tables *tables, const Ceilings *ceilings,
                       const FlJpegStream *stream, FlJpegBlockSummary *summaries)
{
    for (;;) {
        Lanes *busy[VECTORS];
        int vectors = 0, busy_lanes = 0;
        for (int v = 0; v < VECTORS; v++) {
            busy[vectors] = &lanes[v];
            vectors += lane_bits(lanes[v].busy) != 0;
            busy_lanes += _mm_popcnt_u32(lane_bits(lanes[v].busy));
        }
        if (busy_lanes < MIN_BUSY_LANES)
            return;
        for (int v = 0; v < vectors; v++) {
            busy[v]->position = load_windows(&busy[v]->windows, stream, busy[v]->position);
            find_index(&busy[v]->windows, busy[v]->selector);
        }
        for (int v = 0; v < vectors; v++)
            step(busy[v], tables, ceilings, true);
        for (int i = 1; i < STEPS; i++) {
            for (int v = 0; v < vectors; v++)
                step(busy[v], tables, ceilings, false);
        }
        for (int v = 0; v < vectors; v++)
            finish_round(busy[v], tables, summaries);
    }
}

KERNEL __m256i load_vector(const uint32_t *by_lane, int vector)
{
    return _mm256_loadu_si256((const __m256i *)by_lane + vector);
}

FL_TARGET_AVX2 bool fl_jpeg_speculative_lanes_avx2(FlJpegSpeculativeWork *work)
{
    Tables tables;
    Ceilings ceilings;
    if (!find_ceilings(&ceilings, work->header) ||
        !build_tables(&tables, work->header, work->tables))
        return false;
    Lanes lanes[VECTORS] = {0};
    for (int v = 0; v < VECTORS; v++) {
        lanes[v].position = load_vector(work->start, v);
        lanes[v].end = load_vector(work->end, v);
        lanes[v].summary.all = load_vector(work->summary, v);
        lanes[v].last_summary = load_vector(work->last_summary, v);
        lanes[v].busy = splat(-1);
        lanes[v].selector = splat((int)tables.first_selector);
    }
    run_rounds(lanes, &tables, &ceilings, work->stream, work->summaries);
    for (int v = 0; v < VECTORS; v++)
        _mm256_storeu_si256((__m256i *)work->summary + v, lanes[v].summary.all);
    return true;
}
#endif
