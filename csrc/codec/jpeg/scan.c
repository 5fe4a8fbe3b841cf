#include "codec/jpeg/scan.h"

#include "base/numeric.h"
#include "codec/jpeg/scan_body.h"

static void set_tables(FlJpegScanner *scan, const FlJpegTables *tables, int c)
{
    /* From a stream of this size on, second symbols save more time than they take to add. */
    enum { MANY_LUMA_BITS = 8 * 4000, MANY_CHROMA_BITS = 4 * MANY_LUMA_BITS };
    int dc_owner = 0, ac_owner = 0; /* These components are the first with the same table. */
    while (tables->dc[dc_owner] != tables->dc[c])
        dc_owner++;
    while (tables->ac[ac_owner] != tables->ac[c])
        ac_owner++;
    FlJpegScanComponent *component = &scan->component[c];
    component->dc_codes = &tables->codes[tables->dc[c]];
    component->ac_codes = &tables->codes[tables->ac[c]];
    component->dc_lookup = scan->dc_lookup[dc_owner];
    component->pairs = &scan->pairs[ac_owner];
    if (dc_owner == c)
        fl_jpeg_build_lookup(scan->dc_lookup[c], component->dc_codes);
    if (ac_owner == c)
        fl_jpeg_pairs_update(&scan->pairs[c], component->ac_codes,
                             scan->stream->bits >= (c ? MANY_CHROMA_BITS : MANY_LUMA_BITS));
}

static void set_quantiser(FlJpegScanComponent *component, const uint16_t *quantiser)
{
    for (int k = 0; k < 64; k++)
        component->quantiser[fl_jpeg_slots[k]] =
            (int16_t)fl_min(quantiser[k], FL_JPEG_MAX_COEFFICIENT + 1);
    /* Compilers vectorise a division of floats, and at this size it is exact. */
    for (int slot = 0; slot < 64; slot++)
        component->largest[slot] = (int16_t)((float)FL_JPEG_MAX_COEFFICIENT /
                                             (float)fl_max(component->quantiser[slot], 1));
    for (int place = 2, highest = 0; place <= 64; place++) {
        highest = fl_max(highest, quantiser[place - 1]);
        uint64_t ceiling = (uint64_t)highest * highest;
        component->ceiling[place] = component->ceiling[place + FL_JPEG_END_ADVANCE] = ceiling;
    }
}

void fl_jpeg_scan_start(FlJpegScanner *scan, const FlJpegHeader *header, const FlJpegTables *tables,
                        const FlJpegStream *stream, const FlJpegIndex *shape, uint8_t *value)
{
    scan->header = header;
    scan->stream = stream;
    scan->mcu = scan->restart = scan->next_restart = 0;
    scan->position = scan->end = 0;
    scan->checkpoint = 1;
    scan->next_checkpoint = scan->interval = shape->interval;
    scan->value = value;
    memcpy(scan->slot_before + 1, fl_jpeg_slots, sizeof fl_jpeg_slots);
    for (int c = 0; c < header->components; c++) {
        set_tables(scan, tables, c);
        set_quantiser(&scan->component[c], header->component[c].quantiser);
    }
    for (int block = 0; block < header->mcu_blocks; block++)
        scan->of_block[block] = &scan->component[fl_jpeg_block_component(header, block)];
}

bool fl_jpeg_block_is_regular(const FlJpegScanner *scan, const FlJpegScanComponent *component,
                              size_t position, const int16_t *block)
{
    int16_t decoded[64], terms[64];
    if (!block) {
        Reader reader = start_reader(scan, position);
        read_ac(scan, component, &reader, true, decoded);
        decoded[0] = (int16_t)component->dc;
        block = decoded;
    }
    int16_t outliers = 0; /* It is negative if a term is too large. */
    int sum = 0;
#pragma GCC unroll 1
    for (int slot = 0; slot < 64; slot++) {
        int16_t size = (int16_t)(block[slot] > (int16_t)-block[slot] ? block[slot] : -block[slot]);
        int16_t quantiser = component->quantiser[slot];
        terms[slot] = (int16_t)(block[slot] * quantiser);
        outliers |= (int16_t)(component->largest[slot] - size);
        sum += size * quantiser;
    }
    return outliers >= 0 && (fl_jpeg_is_surely_regular(terms[0], sum - abs(terms[0])) ||
                             fl_jpeg_samples_are_regular(terms));
}

static bool run_mcus(FlJpegScanner *scan, int count, int16_t *blocks)
{
#if FL_X86
    if (fl_cpu_level() >= FL_CPU_AVX2)
        return blocks ? fl_jpeg_decode_mcus_avx2(scan, count, blocks)
                      : fl_jpeg_skip_mcus_avx2(scan, count);
#endif
    return blocks ? read_mcus(scan, count, true, blocks) : read_mcus(scan, count, false, NULL);
}

static bool is_in_last_byte(const FlJpegScanner *scan)
{
    return scan->end - scan->position < 8;
}

/* Also starts the first interval, as if an empty one had ended. */
static bool restart(FlJpegScanner *scan)
{
    const FlJpegStream *stream = scan->stream;
    if (!is_in_last_byte(scan) || scan->restart == stream->restart_count)
        return false;
    scan->position = scan->end;
    scan->restart++;
    scan->end =
        scan->restart < stream->restart_count ? stream->restarts[scan->restart] : stream->bits;
    scan->next_restart += scan->header->restart_interval;
    for (int c = 0; c < 3; c++)
        scan->component[c].dc = 0;
    return true;
}

static void note_checkpoint(FlJpegScanner *scan)
{
    const FlJpegScanComponent *component = scan->component;
    FlJpegCheckpoint state = {
        scan->position,
        {(int16_t)component[0].dc, (int16_t)component[1].dc, (int16_t)component[2].dc}};
    fl_jpeg_index_set(scan->value, scan->checkpoint++, state);
    scan->next_checkpoint += scan->interval;
}

/* Takes a block from its summary if that proves it regular, and else reads it. */
static bool take_summary(FlJpegScanner *scan, FlJpegScanComponent *component,
                         FlJpegBlockSummary summary)
{
    int dc = component->dc + (int16_t)(summary >> 32);
    if (dc >= FL_JPEG_MIN_DC && dc <= FL_JPEG_MAX_DC &&
        fl_jpeg_is_surely_regular(dc * component->quantiser[0], summary >> 48)) {
        component->dc = dc;
        scan->position = (uint32_t)summary;
        return true;
    }
    Reader reader = start_reader(scan, scan->position);
    bool is_regular = read_block(scan, component, &reader, false, NULL);
    scan->position = (uint32_t)reader.position;
    return is_regular;
}

static bool follow_summaries(FlJpegScanner *scan, int count, FlJpegSpeculativeScan *speculative)
{
    int blocks = scan->header->mcu_blocks;
    for (; count > 0; count--) {
        const FlJpegBlockSummary *summaries =
            fl_jpeg_find_summaries(speculative, scan->position, blocks);
        if (!summaries && !run_mcus(scan, 1, NULL))
            return false;
        for (int i = 0; summaries && i < blocks; i++) {
            if (!take_summary(scan, scan->of_block[i], summaries[i]) || scan->position > scan->end)
                return false;
        }
    }
    return true;
}

/* Reads the MCUs before `end`. At most one of `blocks` and `speculative` is given. */
static bool advance(FlJpegScanner *scan, int end, int16_t *blocks,
                    FlJpegSpeculativeScan *speculative)
{
    while (scan->mcu < end) {
        if (scan->mcu == scan->next_restart && !restart(scan))
            return false;
        if (scan->mcu == scan->next_checkpoint)
            note_checkpoint(scan);
        int count = fl_min(end, fl_min(scan->next_restart, scan->next_checkpoint)) - scan->mcu;
        if (!(speculative ? follow_summaries(scan, count, speculative)
                          : run_mcus(scan, count, blocks)))
            return false;
        scan->mcu += count;
        if (blocks)
            blocks += (size_t)count * scan->header->mcu_blocks * 64;
    }
    return true;
}

bool fl_jpeg_scan_decode(FlJpegScanner *scan, int first, int count, int16_t *blocks)
{
    return advance(scan, first, NULL, NULL) && advance(scan, first + count, blocks, NULL);
}

bool fl_jpeg_scan_finish(FlJpegScanner *scan, FlJpegSpeculativeScan *speculative)
{
    return advance(scan, fl_jpeg_mcus(scan->header), NULL, speculative) && is_in_last_byte(scan);
}
