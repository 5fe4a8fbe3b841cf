#include "codec/jpeg/scan.h"

#include "base/numeric.h"
#include "codec/jpeg/lanes.h"
#include "codec/jpeg/scan_body.h"

enum { NO_SKIP = 255 };

/* Fills the entries of all bit strings that start with the symbols of `before`, whose first entry
 * is `skips`. */
static void fill_skips(Skip *skips, const FlJpegCodes *codes, Skip before)
{
    int bits_left = SKIP_BITS - before.length;
    Skip *entry = skips;
    const uint8_t *byte = codes->table + 16;
    Skip fallback = before.length ? before : (Skip){.advance = NO_SKIP};
    for (int length = 1; length <= bits_left; length++) {
        for (int i = 0; i < codes->table[length - 1]; i++) {
            int run, value_bits, span = 1 << (bits_left - length);
            bool regular = fl_jpeg_split_symbol(*byte++, true, &run, &value_bits);
            bool ends = run == FL_JPEG_END_OF_BLOCK;
            Skip after = {before.length + length + value_bits,
                          before.advance + (ends ? SKIP_END : run + 1),
                          before.magnitude + (1 << value_bits) - 1};
            bool fits = regular && after.length <= SKIP_MAX_LENGTH &&
                        (ends || after.advance <= SKIP_MAX_ADVANCE);
            if (fits && !ends && after.length < SKIP_BITS) {
                int part = span >> value_bits;
                fill_skips(entry, codes, after);
                for (int j = part; j < span; j++)
                    entry[j] = entry[j - part];
            } else {
                for (int j = 0; j < span; j++)
                    entry[j] = fits ? after : fallback;
            }
            entry += span;
        }
    }
    while (entry < skips + (1 << bits_left))
        *entry++ = fallback;
}

static void set_ceilings(ScanComponent *component)
{
    int largest = 0;
    memset(component->ceiling, 0, sizeof component->ceiling);
    for (int k = 2; k <= 64; k++) {
        largest = fl_max(largest, component->quantiser[k - 1]);
        component->ceiling[k] = component->ceiling[SKIP_END + k] = (uint16_t)largest;
    }
}

/* A tiny file is read in full sooner than the tables are built. */
static bool skipping_pays(const FlJpegStream *stream)
{
    enum { MIN_BITS = 8 * 3000 };
    return stream->bits >= MIN_BITS || fl_jpeg_forced_lanes() != FL_JPEG_LANES_FASTEST;
}

#if FL_X86
/* A lane needs some MCUs to get into step, at its start and after every restart marker. */
static bool speculation_pays(const FlJpegHeader *header, const FlJpegStream *stream)
{
    enum { MIN_MCUS_IN_STEP = 16, MIN_BITS_PER_BLOCK = 16 };
    FlJpegLaneKind kind = fl_jpeg_forced_lanes();
    if (kind != FL_JPEG_LANES_FASTEST)
        return kind == FL_JPEG_LANES_VECTOR;
    int mcus = fl_jpeg_mcus(header);
    return mcus >= FL_JPEG_SPECULATIVE_LANES * MIN_MCUS_IN_STEP / 2 &&
           header->restart_interval >= 2 * MIN_MCUS_IN_STEP &&
           stream->bits / MIN_BITS_PER_BLOCK >= (uint32_t)mcus * header->mcu_blocks;
}
#endif

FlStatus fl_jpeg_scan(const FlJpegHeader *header, const FlJpegTables *tables,
                      const FlJpegStream *stream, const FlJpegIndex *shape, uint8_t *value,
                      FlArena *arena)
{
    Scan scan = {.header = header, .stream = stream, .interval = shape->interval, .value = value};
    Skip *skips[FL_JPEG_MAX_TABLES] = {0};
    for (int c = 0; c < header->components; c++) {
        int dc = tables->dc[c], ac = tables->ac[c];
        if (!skips[ac] && skipping_pays(stream)) {
            skips[ac] = fl_arena_alloc(arena, SKIP_SIZE * sizeof(Skip));
            if (!skips[ac])
                return FL_NO_MEMORY;
            fill_skips(skips[ac], &tables->codes[ac], (Skip){0});
        }
        scan.component[c] = (ScanComponent){.dc_lookup = tables->lookup[dc],
                                            .ac_lookup = tables->lookup[ac],
                                            .dc_codes = &tables->codes[dc],
                                            .ac_codes = &tables->codes[ac],
                                            .quantiser = header->component[c].quantiser,
                                            .skips = skips[ac]};
        set_ceilings(&scan.component[c]);
    }
#if FL_X86
    if (fl_cpu_level() >= FL_CPU_AVX2) {
        if (speculation_pays(header, stream) &&
            !fl_jpeg_speculative_scan(&scan.speculative, header, tables, stream, arena))
            return FL_NO_MEMORY;
        return fl_jpeg_run_scan_avx2(&scan) ? FL_OK : FL_DECLINED;
    }
#endif
    return run_scan(&scan) ? FL_OK : FL_DECLINED;
}
