#include "codec/jpeg/scan.h"

#include "codec/jpeg/lanes.h"
#include "codec/jpeg/scan_body.h"

/* A tiny file is read in full sooner than the tables are built. */
static bool skipping_pays(const FlJpegStream *stream)
{
    enum { MIN_BITS = 8 * 3000 };
    return stream->bits >= MIN_BITS || fl_jpeg_forced_lanes() != FL_JPEG_LANES_FASTEST;
}

/* A lane needs some MCUs to get into step, at its start and after every restart marker. */
static bool speculation_pays(const FlJpegHeader *header)
{
    enum { MIN_MCUS = 32 };
    FlJpegLaneKind kind = fl_jpeg_forced_lanes();
    return kind == FL_JPEG_LANES_FASTEST ? header->restart_interval >= MIN_MCUS
                                         : kind == FL_JPEG_LANES_VECTOR;
}

#if FL_X86
/* The many lanes of AVX-512 need more MCUs, and would idle in nearly empty blocks. */
static bool summaries_pay(const FlJpegHeader *header, const FlJpegStream *stream)
{
    enum { MIN_MCUS = 8 * FL_JPEG_MAX_STRETCHES, MIN_BITS_PER_BLOCK = 16 };
    int mcus = fl_jpeg_mcus(header);
    return fl_cpu_level() >= FL_CPU_AVX512 &&
           (fl_jpeg_forced_lanes() == FL_JPEG_LANES_VECTOR ||
            (mcus >= MIN_MCUS &&
             stream->bits / MIN_BITS_PER_BLOCK >= (uint32_t)mcus * header->mcu_blocks));
}
#endif

/* Returns false when out of memory. */
static bool speculate(Scan *scan, const FlJpegTables *tables, FlArena *arena)
{
#if FL_X86
    if (summaries_pay(scan->header, scan->stream) &&
        !fl_jpeg_summarise_blocks(&scan->speculative, scan->header, tables, scan->stream, arena))
        return false;
#else
    (void)tables;
#endif
    return scan->speculative.has_summaries ||
           fl_jpeg_speculative_scan(&scan->speculative, scan->skips, scan->stream, arena);
}

FlStatus fl_jpeg_scan(const FlJpegHeader *header, const FlJpegTables *tables,
                      const FlJpegStream *stream, const FlJpegIndex *shape, uint8_t *value,
                      FlArena *arena)
{
    Scan scan = {.header = header, .stream = stream, .interval = shape->interval, .value = value};
    for (int block = 0; block < header->mcu_blocks; block++) {
        int c = fl_jpeg_block_component(header, block), dc = tables->dc[c], ac = tables->ac[c];
        scan.component[block] = (ScanComponent){.dc_lookup = tables->lookup[dc],
                                                .ac_lookup = tables->lookup[ac],
                                                .dc_codes = &tables->codes[dc],
                                                .ac_codes = &tables->codes[ac],
                                                .quantiser = header->component[c].quantiser,
                                                .number = c};
    }
    if (skipping_pays(stream)) {
        scan.skips = fl_jpeg_skips_new(header, tables, arena);
        if (!scan.skips || (speculation_pays(header) && !speculate(&scan, tables, arena)))
            return FL_NO_MEMORY;
    }
#if FL_X86
    if (fl_cpu_level() >= FL_CPU_AVX2)
        return fl_jpeg_run_scan_avx2(&scan) ? FL_OK : FL_DECLINED;
#endif
    return run_scan(&scan) ? FL_OK : FL_DECLINED;
}
