#include "base/cpu.h"

#if FL_X86
#include "base/numeric.h"
#include "codec/jpeg/x86/speculative_scan_lanes.h"

/* A lane runs on for about as long as the next one needs to synchronise. */
enum { OVERLAP_MCUS = 4 };

bool fl_jpeg_summarise_blocks(FlJpegSpeculativeScan *speculative, const FlJpegHeader *header,
                              const FlJpegTables *tables, const FlJpegStream *stream,
                              FlArena *arena)
{
    /* A lane with over twice its share of the blocks leaves the rest to the scan. */
    int mcus = fl_jpeg_mcus(header);
    uint32_t capacity =
        2 * (mcus / FL_JPEG_SPECULATIVE_LANES + OVERLAP_MCUS) * header->mcu_blocks + 1;
    FlJpegSpeculativeWork work = {.header = header, .tables = tables, .stream = stream};
    work.summaries = fl_arena_alloc(arena, (size_t)capacity * FL_JPEG_SPECULATIVE_LANES *
                                               sizeof *work.summaries);
    if (!work.summaries)
        return false;
    uint32_t share = stream->bits / FL_JPEG_SPECULATIVE_LANES;
    uint32_t overlap = (uint32_t)((uint64_t)stream->bits * fl_min(OVERLAP_MCUS, mcus) / mcus);
    for (uint32_t i = 0; i < FL_JPEG_SPECULATIVE_LANES; i++) {
        uint32_t end = (i + 1) * share + overlap;
        work.start[i] = i * share;
        work.end[i] = end < stream->bits ? end : stream->bits;
        work.summary[i] = i * capacity;
        work.last_summary[i] = (i + 1) * capacity - 1;
    }
    if (!fl_jpeg_speculative_lanes_avx512(&work))
        return true;

    speculative->has_summaries = true;
    for (uint32_t i = 0; i < FL_JPEG_SPECULATIVE_LANES; i++) {
        uint32_t first_mcu_end = i * capacity + header->mcu_blocks - 1;
        if (work.summary[i] > first_mcu_end)
            speculative->stretches[speculative->count++] = (FlJpegStretch){
                work.summaries + first_mcu_end, work.summaries + work.summary[i] - 1};
    }
    return true;
}
#endif
