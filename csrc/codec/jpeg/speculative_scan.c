#include "codec/jpeg/speculative_scan.h"

#if FL_X86
#include "base/numeric.h"
#include "codec/jpeg/lanes.h"
#include "codec/jpeg/x86/speculative_scan_lanes.h"

/* A lane runs on for about as long as the next one needs to synchronise. */
enum { OVERLAP_MCUS = 4 };

static FlStatus summarise_blocks(FlJpegSpeculativeScan *speculative, const FlJpegHeader *header,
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
        return FL_NO_MEMORY;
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
        return FL_DECLINED;

    speculative->count = speculative->passed = 0;
    for (uint32_t i = 0; i < FL_JPEG_SPECULATIVE_LANES; i++) {
        uint32_t first_mcu_end = i * capacity + header->mcu_blocks - 1;
        if (work.summary[i] > first_mcu_end)
            speculative->stretches[speculative->count++] = (FlJpegStretch){
                work.summaries + first_mcu_end, work.summaries + work.summary[i] - 1};
    }
    return FL_OK;
}

/* A lane needs some MCUs to get into step, at its start and after every restart marker, and would
 * idle in nearly empty blocks. */
static bool speculation_pays(const FlJpegHeader *header, const FlJpegStream *stream)
{
    enum { MIN_INTERVAL = 32, MIN_MCUS = 8 * FL_JPEG_MAX_STRETCHES, MIN_BITS_PER_BLOCK = 16 };
    FlJpegLaneKind kind = fl_jpeg_forced_lanes();
    if (kind != FL_JPEG_LANES_FASTEST)
        return kind == FL_JPEG_LANES_VECTOR;
    int mcus = fl_jpeg_mcus(header);
    return header->restart_interval >= MIN_INTERVAL && mcus >= MIN_MCUS &&
           stream->bits / MIN_BITS_PER_BLOCK >= (uint32_t)mcus * header->mcu_blocks;
}
#endif

FlStatus fl_jpeg_speculative_scan(FlJpegSpeculativeScan *speculative, const FlJpegHeader *header,
                                  const FlJpegTables *tables, const FlJpegStream *stream,
                                  FlArena *arena)
{
#if FL_X86
    if (fl_cpu_level() >= FL_CPU_AVX512 && speculation_pays(header, stream))
        return summarise_blocks(speculative, header, tables, stream, arena);
#else
    (void)speculative, (void)header, (void)tables, (void)stream, (void)arena;
#endif
    return FL_DECLINED;
}
