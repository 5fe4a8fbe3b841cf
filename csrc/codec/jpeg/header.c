#include "codec/jpeg/header.h"

#include "base/numeric.h"
#include "codec/jpeg/marker_codes.h"

enum {
    MAX_SIDE = 65500, /* This is libjpeg's limit. */
    /* Bit positions then fit 31 bits, even after an overrun. */
    MAX_FILE_SIZE = (1 << 28) - (1 << 16),
    ADOBE_YCBCR = 1,
};

static int read_u16(const uint8_t *bytes)
{
    return (int)fl_big_endian(bytes, 2);
}

static bool define_frame(FlJpegDefinitions *defined, FlBytes segment)
{
    if (defined->frame || segment.size < 6 || segment.size != 6 + 3 * (size_t)segment.data[5])
        return false;
    defined->frame = segment.data;
    return true;
}

static bool define_quantisers(FlJpegDefinitions *defined, FlBytes segment)
{
    for (size_t at = 0; at < segment.size;) {
        int precision = segment.data[at] >> 4, id = segment.data[at] & 15;
        if (precision > 1 || id > 3)
            return false;
        defined->quantiser[id] = segment.data + at;
        at += 1 + (64 << precision);
        if (at > segment.size)
            return false;
    }
    return true;
}

static bool define_huffman_tables(FlJpegDefinitions *defined, FlBytes segment)
{
    for (size_t at = 0; at < segment.size;) {
        int is_ac = segment.data[at] >> 4, id = segment.data[at] & 15, symbols = 0;
        if (is_ac > 1 || id > 3 || at + 17 > segment.size)
            return false;
        const uint8_t *table = segment.data + at + 1;
        for (int i = 0; i < 16; i++)
            symbols += table[i];
        defined->huffman[is_ac][id] = table;
        at += 17 + symbols;
        if (symbols > 256 || at > segment.size)
            return false;
    }
    return true;
}

/* libjpeg reads the colour space from these two, and warns of an unknown JFIF version. */
static bool note_application(FlJpegDefinitions *defined, int marker, FlBytes segment)
{
    if (marker == APP0 && FL_STARTS_WITH(segment, "JFIF")) {
        defined->jfif = true;
        return segment.size >= 14 && segment.data[4] == 0 && segment.data[5] == 1;
    }
    if (marker == APP14 && FL_STARTS_WITH(segment, "Adobe")) {
        if (segment.size < 12)
            return false;
        defined->adobe_transform = segment.data[11];
    }
    return true;
}

static bool read_segment(FlJpegDefinitions *defined, int marker, FlBytes segment)
{
    switch (marker) {
    case SOF0:
    case SOF1:
    case SOF2:
        defined->is_progressive = marker == SOF2;
        return define_frame(defined, segment);
    case DQT:
        return define_quantisers(defined, segment);
    case DHT:
        return define_huffman_tables(defined, segment);
    case DRI:
        if (segment.size != 2)
            return false;
        defined->restart_interval = read_u16(segment.data);
        return true;
    case COM:
        return true;
    default:
        return marker >= APP0 && marker <= APP15 && note_application(defined, marker, segment);
    }
}

/* Makes libjpeg's guess at the colour space of three components. */
static bool is_ycbcr(const FlJpegDefinitions *defined)
{
    const uint8_t *id = defined->frame + 6;
    if (id[0] == id[3] || id[0] == id[6] || id[3] == id[6])
        return false;
    if (defined->jfif)
        return true;
    if (defined->adobe_transform >= 0)
        return defined->adobe_transform == ADOBE_YCBCR;
    return id[0] != 'R' || id[3] != 'G' || id[6] != 'B';
}

static bool set_geometry(FlJpegHeader *header, const FlJpegDefinitions *defined)
{
    const uint8_t *frame = defined->frame;
    header->height = read_u16(frame + 1);
    header->width = read_u16(frame + 3);
    header->components = frame[5];
    if (frame[0] != 8 || header->width < 1 || header->width > MAX_SIDE || header->height < 1 ||
        header->height > MAX_SIDE || (header->components != 1 && header->components != 3))
        return false;

    int columns = frame[7] >> 4, rows = frame[7] & 15;
    if (columns < 1 || columns > 4 || rows < 1 || rows > 4)
        return false;
    if (header->components == 1) /* A lone component's sampling factors mean nothing. */
        columns = rows = 1;
    else if (columns > 2 || rows > columns || frame[10] != 0x11 || frame[13] != 0x11 ||
             !is_ycbcr(defined))
        return false;

    header->luma_columns = columns;
    header->luma_rows = rows;
    header->mcu_blocks = columns * rows + header->components - 1;
    header->mcu_columns = fl_divide_up(header->width, 8 * columns);
    header->mcu_rows = fl_divide_up(header->height, 8 * rows);
    header->restart_interval =
        defined->restart_interval ? defined->restart_interval : fl_jpeg_mcus(header);
    return true;
}

bool fl_jpeg_set_quantiser(FlJpegHeader *header, const FlJpegDefinitions *defined, int c)
{
    int id = defined->frame[8 + 3 * c];
    const uint8_t *quantiser = id > 3 ? NULL : defined->quantiser[id];
    if (!quantiser)
        return false;
    bool wide = quantiser[0] >> 4;
    for (int k = 0; k < 64; k++)
        header->component[c].quantiser[k] =
            wide ? read_u16(quantiser + 1 + 2 * k) : quantiser[1 + k];
    return true;
}

static bool set_tables(FlJpegHeader *header, const FlJpegDefinitions *defined)
{
    FlBytes scan = defined->scan;
    if (scan.size != 4 + 2 * (size_t)header->components || scan.data[0] != header->components ||
        memcmp(scan.data + scan.size - 3, (uint8_t[]){0, 63, 0}, 3) != 0)
        return false;
    for (int c = 0; c < header->components; c++) {
        const uint8_t *in_frame = defined->frame + 6 + 3 * c, *in_scan = scan.data + 1 + 2 * c;
        int dc = in_scan[1] >> 4, ac = in_scan[1] & 15;
        if (in_scan[0] != in_frame[0] || dc > 3 || ac > 3)
            return false;
        FlJpegComponent *component = &header->component[c];
        component->dc_table = defined->huffman[0][dc];
        component->ac_table = defined->huffman[1][ac];
        if (!component->dc_table || !component->ac_table ||
            !fl_jpeg_set_quantiser(header, defined, c))
            return false;
    }
    return true;
}

int fl_jpeg_read_segments(FlJpegDefinitions *defined, FlBytes *rest)
{
    while (rest->size >= 2 && rest->data[0] == 0xff) {
        int marker = rest->data[1];
        if (marker == EOI)
            return EOI;
        if (marker == 0xff) { /* This is a fill byte. */
            *rest = fl_bytes_after(*rest, 1);
            continue;
        }
        size_t length = rest->size < 4 ? 0 : read_u16(rest->data + 2);
        if (length < 2 || 2 + length > rest->size)
            break;
        FlBytes segment = {rest->data + 4, length - 2};
        *rest = fl_bytes_after(*rest, 2 + length);
        if (marker == SOS) {
            defined->scan = segment;
            return SOS;
        }
        if (!read_segment(defined, marker, segment))
            break;
    }
    return 0;
}

bool fl_jpeg_parse_frame(FlJpegHeader *header, FlJpegDefinitions *defined, const uint8_t *data,
                         size_t size)
{
    if (size < 2 || size > MAX_FILE_SIZE || data[0] != 0xff || data[1] != SOI)
        return false;
    *defined = (FlJpegDefinitions){.adobe_transform = -1};
    FlBytes rest = {data + 2, size - 2};
    if (fl_jpeg_read_segments(defined, &rest) != SOS || !defined->frame ||
        !set_geometry(header, defined))
        return false;
    header->scan = rest.data;
    header->end = data + size;
    /* A block takes at least two bits, so the file's size bounds all work and memory. In a
     * progressive file it takes one, and those that only fill up an MCU may take none. */
    size_t blocks_a_byte = defined->is_progressive ? 16 : 4;
    return (size_t)fl_jpeg_mcus(header) * header->mcu_blocks <= blocks_a_byte * rest.size;
}

bool fl_jpeg_parse_header(FlJpegHeader *header, const uint8_t *data, size_t size)
{
    FlJpegDefinitions defined;
    return fl_jpeg_parse_frame(header, &defined, data, size) && !defined.is_progressive &&
           set_tables(header, &defined);
}
