/* Runs the speculative scan in vectors of 16 lanes. */
#include "base/cpu.h"

#if FL_X86
#include "base/numeric.h"
#include "codec/jpeg/x86/speculative_scan_lanes.h"
#include "codec/jpeg/x86/symbols_avx512.h"

enum { VECTORS = FL_JPEG_SPECULATIVE_LANES / 16, BEFORE_DC = -1, LAST_POSITION = 63 };

/* These are indexed by zigzag position, and are at least 1. Chroma has the larger of its two. */
typedef struct Quantisers {
    _Alignas(64) uint8_t luma[64], chroma[64];
} Quantisers;

typedef struct Lanes {
    Windows windows;
    __m512i position, summary;
    __m512i selector;
    __m512i k; /* This is the zigzag position of the latest coefficient. */
    __m512i dc, sum;
    __m512 squares;
    /* Busy lanes have work in some round, and active ones in the rest of this round. */
    __mmask16 busy, active;
} Lanes;

KERNEL bool find_quantisers(Quantisers *quantisers, const FlJpegHeader *header)
{
    memset(quantisers, 1, sizeof *quantisers);
    for (int c = 0; c < header->components; c++) {
        uint8_t *largest = c ? quantisers->chroma : quantisers->luma;
        for (int k = 1; k < 64; k++) {
            int quantiser = header->component[c].quantiser[k];
            if (quantiser > UINT8_MAX)
                return false;
            largest[k] = (uint8_t)fl_max(largest[k], quantiser);
        }
    }
    return true;
}

KERNEL void add_term(Lanes *lanes, const Quantisers *quantisers, __m512i magnitude, __mmask16 adds)
{
    _Static_assert(2 * CHROMA_TABLE == sizeof quantisers->luma, "the selector picks the table");
    __m512i index = select_bits(63, lanes->k, _mm512_add_epi32(lanes->selector, lanes->selector));
    __m512i quantiser =
        _mm512_maskz_permutex2var_epi8(0x1111111111111111, _mm512_load_si512(quantisers->luma),
                                       index, _mm512_load_si512(quantisers->chroma));
    __m512i term = _mm512_maskz_madd_epi16(adds, magnitude, quantiser);
    __m512 real = _mm512_cvtepi32_ps(term);
    lanes->sum = _mm512_add_epi32(lanes->sum, term);
    lanes->squares = _mm512_fmadd_ps(real, real, lanes->squares);
}

KERNEL void step(Lanes *lanes, const Tables *tables, const Quantisers *quantisers, bool first)
{
    __mmask16 active = first ? lanes->busy
                             : _mm512_mask_cmplt_epi32_mask(lanes->active, lanes->k,
                                                            _mm512_set1_epi32(LAST_POSITION));
    /* Sixteen ones wait for the first step, which makes them NO_CODE. */
    __mmask16 has_zero =
        _mm512_mask_cmpgt_epu32_mask(active, lanes->windows.high, _mm512_set1_epi32(UINT16_MAX));
    active = first ? active : has_zero;
    __m512i entry = find_entry(&lanes->windows, tables, lanes->selector, first, &active);
    if (first)
        entry = _mm512_mask_mov_epi32(_mm512_set1_epi32(NO_CODE), has_zero, entry);
    __m512i bits = take_bits(&lanes->windows, entry, &active);
    lanes->active = active;

    __mmask16 adds = active;
    if (first) {
        __mmask16 is_dc = _mm512_cmpeq_epi32_mask(lanes->k, _mm512_set1_epi32(BEFORE_DC));
        lanes->dc = _mm512_mask_mov_epi32(lanes->dc, is_dc, symbol_value(entry, bits));
        lanes->selector = _mm512_and_si512(lanes->selector, _mm512_set1_epi32(~DC_TABLE));
        adds = _kandn_mask16(is_dc, active);
    }
    __m512i advance = _mm512_add_epi32(_mm512_srli_epi32(entry, RUN_SHIFT), _mm512_set1_epi32(1));
    lanes->k = _mm512_mask_add_epi32(lanes->k, active, lanes->k, advance);
    add_term(lanes, quantisers, symbol_magnitude(entry, bits), adds);
}

/* No sample moves by more than a quarter of the terms' sum, or by the root of their squares'. */
KERNEL __m512i ac_bound(const Lanes *lanes)
{
    __m512 root = _mm512_fmadd_ps(_mm512_sqrt_ps(lanes->squares), _mm512_set1_ps(4),
                                  _mm512_set1_ps(ROUNDING_MARGIN));
    __m512i bound = _mm512_min_epu32(lanes->sum, _mm512_cvttps_epi32(root));
    __mmask16 overran = _mm512_mask_cmple_epi32_mask(
        _mm512_cmpgt_epi32_mask(lanes->k, _mm512_set1_epi32(LAST_POSITION)), lanes->k,
        _mm512_set1_epi32(END_RUN));
    __m512i huge = _mm512_set1_epi32(UINT16_MAX);
    return _mm512_mask_mov_epi32(_mm512_min_epu32(bound, huge), overran, huge);
}

/* Every lane writes its summary; one whose block has not ended will write it again. */
KERNEL void write_summaries(const Lanes *lanes, FlJpegBlockSummary *summaries)
{
    __m512i rest = select_bits(UINT16_MAX, lanes->dc, _mm512_slli_epi32(ac_bound(lanes), 16));
    /* This is volatile for the same reason as in spread(). */
    volatile union {
        __m512i vectors[3];
        struct {
            uint64_t summary[16];
            uint32_t place[16];
        };
    } made;
    made.vectors[0] = _mm512_unpacklo_epi32(lanes->position, rest);
    made.vectors[1] = _mm512_unpackhi_epi32(lanes->position, rest);
    made.vectors[2] = lanes->summary;
#pragma GCC unroll 16
    for (int i = 0; i < 16; i++) {
        uint64_t summary = made.summary[i % 2 + i / 4 * 2 + i / 2 % 2 * 8];
        memcpy(summaries + made.place[i], &summary, sizeof summary);
    }
}

KERNEL __m512i load_vector(const uint32_t *by_lane, int vector)
{
    return _mm512_loadu_si512(by_lane + 16 * vector);
}

KERNEL void finish_round(Lanes *lanes, const Tables *tables, const FlJpegSpeculativeWork *work,
                         int vector)
{
    lanes->position = _mm512_sub_epi32(lanes->position, lanes->windows.bits_left);
    write_summaries(lanes, work->summaries);
    __mmask16 ended =
        _mm512_mask_cmpge_epi32_mask(lanes->busy, lanes->k, _mm512_set1_epi32(LAST_POSITION));
    lanes->summary =
        _mm512_mask_add_epi32(lanes->summary, ended, lanes->summary, _mm512_set1_epi32(1));
    lanes->busy = _mm512_mask_cmplt_epu32_mask(
        _mm512_mask_cmplt_epu32_mask(lanes->busy, lanes->position, load_vector(work->end, vector)),
        lanes->summary, load_vector(work->last_summary, vector));
    lanes->k = _mm512_mask_mov_epi32(lanes->k, ended, _mm512_set1_epi32(BEFORE_DC));
    lanes->sum = _mm512_mask_mov_epi32(lanes->sum, ended, _mm512_setzero_si512());
    lanes->squares = _mm512_mask_mov_ps(lanes->squares, ended, _mm512_setzero_ps());
    lanes->selector = _mm512_mask_permutexvar_epi32(lanes->selector, ended, lanes->selector,
                                                    _mm512_load_si512(tables->next_selector));
}

FL_TARGET_AVX512 bool fl_jpeg_speculative_lanes_avx512(FlJpegSpeculativeWork *work)
{
    Tables tables;
    Quantisers quantisers;
    if (!find_quantisers(&quantisers, work->header) ||
        !build_tables(&tables, work->header, work->tables))
        return false;
    Lanes lanes[VECTORS];
    for (int v = 0; v < VECTORS; v++)
        lanes[v] = (Lanes){.position = load_vector(work->start, v),
                           .summary = load_vector(work->summary, v),
                           .selector = _mm512_set1_epi32((int)tables.selector[0]),
                           .k = _mm512_set1_epi32(BEFORE_DC),
                           .busy = UINT16_MAX};
    for (int busy = FL_JPEG_SPECULATIVE_LANES; busy >= MIN_BUSY_LANES;) {
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++) {
            lanes[v].position = load_windows(&lanes[v].windows, work->stream, lanes[v].position);
            step(&lanes[v], &tables, &quantisers, true);
        }
        for (int i = 1; i < STEPS; i++) {
#pragma GCC unroll 4
            for (int v = 0; v < VECTORS; v++)
                step(&lanes[v], &tables, &quantisers, false);
        }
        busy = 0;
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++) {
            finish_round(&lanes[v], &tables, work, v);
            busy += _mm_popcnt_u32(lanes[v].busy);
        }
    }
    for (int v = 0; v < VECTORS; v++)
        _mm512_storeu_si512(work->summary + 16 * v, lanes[v].summary);
    return true;
}
#endif
