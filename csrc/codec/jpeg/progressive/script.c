#include "codec/jpeg/progressive/script.h"

#include "base/numeric.h"
#include "codec/jpeg/kernels.h"
#include "codec/jpeg/marker_codes.h"

enum { UNSEEN = 0xff };

typedef struct Reader {
    FlJpegHeader *header;
    FlJpegDefinitions defined;
    FlBytes rest;
    uint8_t *out;           /* The next scan's stream goes here. */
    uint8_t low_bit[3][64]; /* Each coefficient is known down to this bit, or is UNSEEN. */
    FlArena *arena;
} Reader;

static bool read_band(FlJpegScan *scan, FlBytes segment)
{
    scan->components = segment.size ? segment.data[0] : 0;
    if (scan->components < 1 || segment.size != 4 + 2 * (size_t)scan->components)
        return false;
    const uint8_t *band = segment.data + segment.size - 3;
    int earlier_bit = band[2] >> 4;
    scan->first = band[0];
    scan->last = band[1];
    scan->low_bit = band[2] & 15;
    if (scan->low_bit >= FL_JPEG_MAX_SCAN_BITS || (earlier_bit && earlier_bit != scan->low_bit + 1))
        return false;
    if (!fl_jpeg_is_ac_scan(scan)) {
        scan->kind = earlier_bit ? FL_JPEG_DC_REFINEMENT : FL_JPEG_DC_FIRST;
        return scan->last == 0;
    }
    scan->kind = earlier_bit ? FL_JPEG_AC_REFINEMENT : FL_JPEG_AC_FIRST;
    return scan->first <= scan->last && scan->last < 64 && scan->components == 1;
}

/* Returns false unless the scan goes on from where the component's earlier ones ended. */
static bool note_progress(Reader *reader, const FlJpegScan *scan, int c)
{
    uint8_t *low_bit = reader->low_bit[c];
    bool is_first = scan->kind == FL_JPEG_DC_FIRST || scan->kind == FL_JPEG_AC_FIRST;
    for (int k = scan->first; k <= scan->last; k++) {
        if (low_bit[k] != (is_first ? UNSEEN : scan->low_bit + 1))
            return false;
        low_bit[k] = (uint8_t)scan->low_bit;
    }
    /* As in libjpeg, a component keeps the quantiser that it had at its first scan. */
    if (scan->kind == FL_JPEG_DC_FIRST)
        return fl_jpeg_set_quantiser(reader->header, &reader->defined, c);
    return low_bit[0] != UNSEEN;
}

/* `selector` is the byte that names a component's two tables. */
static FlStatus make_table(const Reader *reader, const FlJpegScan *scan, int selector,
                           const FlJpegScanTable **result)
{
    bool is_ac = fl_jpeg_is_ac_scan(scan);
    int id = is_ac ? selector & 15 : selector >> 4;
    const uint8_t *source = id > 3 ? NULL : reader->defined.huffman[is_ac][id];
    FlJpegScanTable *table = fl_arena_alloc(reader->arena, sizeof *table);
    if (!table)
        return FL_NO_MEMORY;
    if (!source || !fl_jpeg_codes_init(&table->codes, source, is_ac))
        return FL_DECLINED;
    if (is_ac)
        table->codes.band_value_bits =
            scan->kind == FL_JPEG_AC_FIRST ? FL_JPEG_MAX_SCAN_BITS - scan->low_bit : 1;
    fl_jpeg_build_lookup(table->lookup, &table->codes);
    *result = table;
    return FL_OK;
}

/* The components must come in the frame's order. */
static FlStatus read_components(Reader *reader, FlJpegScan *scan)
{
    const FlJpegHeader *header = reader->header;
    int luma_blocks = header->luma_columns * header->luma_rows, found = 0;
    for (int c = 0; c < header->components && found < scan->components; c++) {
        const uint8_t *in_scan = reader->defined.scan.data + 1 + 2 * found;
        if (in_scan[0] != reader->defined.frame[6 + 3 * c])
            continue;
        found++;
        if (!note_progress(reader, scan, c))
            return FL_DECLINED;
        const FlJpegScanTable *table = NULL;
        if (scan->kind != FL_JPEG_DC_REFINEMENT) {
            FlStatus status = make_table(reader, scan, in_scan[1], &table);
            if (status != FL_OK)
                return status;
        }
        int blocks = c == 0 && scan->components > 1 ? luma_blocks : 1;
        for (int i = 0; i < blocks; i++)
            scan->block[scan->unit_blocks++] =
                (FlJpegUnitBlock){c, c == 0 ? i : luma_blocks + c - 1, table};
    }
    return found == scan->components ? FL_OK : FL_DECLINED;
}

/* A scan of luma alone leaves out the blocks that only fill up an MCU. */
static void count_units(const Reader *reader, FlJpegScan *scan)
{
    const FlJpegHeader *header = reader->header;
    bool is_luma = scan->components == 1 && scan->block[0].component == 0;
    scan->across = is_luma ? header->luma_columns : 1;
    scan->down = is_luma ? header->luma_rows : 1;
    scan->columns = is_luma ? fl_divide_up(header->width, 8) : header->mcu_columns;
    scan->rows = is_luma ? fl_divide_up(header->height, 8) : header->mcu_rows;
    int interval = reader->defined.restart_interval;
    scan->restart_interval = interval ? interval : scan->columns * scan->rows;
}

/* Takes the scan's data off the file, up to the marker that follows its last restart interval. */
static FlStatus read_stream(Reader *reader, FlJpegScan *scan)
{
    int intervals = fl_divide_up(scan->columns * scan->rows, scan->restart_interval);
    if ((size_t)intervals * 2 > reader->rest.size)
        return FL_DECLINED;
    uint32_t *restarts = fl_arena_alloc(reader->arena, intervals * sizeof *restarts);
    if (!restarts)
        return FL_NO_MEMORY;
    const FlJpegKernels *kernels = fl_jpeg_kernels();
    const uint8_t *in = reader->rest.data, *last = reader->header->end - 1;
    size_t made = 0;
    for (int i = 0; i < intervals; i++) {
        if (i > 0) {
            while (in < last && *in == 0xff) /* This skips the marker's 0xff and any fill bytes. */
                in++;
            if (*in++ != RST0 + (i - 1) % 8)
                return FL_DECLINED;
        }
        restarts[i] = (uint32_t)made * 8;
        made += kernels->unstuff(&in, last, reader->out + made);
        if (in >= last)
            return FL_DECLINED;
    }
    scan->stream = (FlJpegStream){.bytes = reader->out,
                                  .bits = (uint32_t)made * 8,
                                  .restarts = restarts,
                                  .restart_count = intervals};
    reader->out += made;
    reader->rest = (FlBytes){in, reader->header->end - in};
    return FL_OK;
}

static FlStatus read_scan(Reader *reader, FlJpegScan *scan)
{
    *scan = (FlJpegScan){0};
    FlStatus status =
        read_band(scan, reader->defined.scan) ? read_components(reader, scan) : FL_DECLINED;
    if (status != FL_OK)
        return status;
    count_units(reader, scan);
    return read_stream(reader, scan);
}

/* libjpeg-turbo smooths over missing bits, differently in each version. */
static bool has_every_bit(const Reader *reader)
{
    int missing = 0;
    for (int c = 0; c < reader->header->components; c++) {
        for (int k = 0; k < 64; k++)
            missing |= reader->low_bit[c][k];
    }
    return !missing;
}

FlStatus fl_jpeg_read_script(FlJpegScript *script, FlJpegHeader *header, FlJpegDefinitions defined,
                             FlArena *arena)
{
    Reader reader = {header, defined, {header->scan, header->end - header->scan}, .arena = arena};
    memset(reader.low_bit, UNSEEN, sizeof reader.low_bit);
    /* The streams follow one another, so the last one's padding serves them all. */
    reader.out = fl_arena_alloc(arena, reader.rest.size + FL_JPEG_STREAM_PADDING);
    *script = (FlJpegScript){fl_arena_alloc(arena, FL_JPEG_MAX_SCANS * sizeof(FlJpegScan)), 0};
    if (!reader.out || !script->scans)
        return FL_NO_MEMORY;
    int marker = SOS;
    while (marker == SOS && script->count < FL_JPEG_MAX_SCANS) {
        FlStatus status = read_scan(&reader, &script->scans[script->count++]);
        if (status != FL_OK)
            return status;
        marker = fl_jpeg_read_segments(&reader.defined, &reader.rest);
    }
    memset(reader.out, 0, FL_JPEG_STREAM_PADDING);
    return marker == EOI && has_every_bit(&reader) ? FL_OK : FL_DECLINED;
}
