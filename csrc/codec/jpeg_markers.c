#include "codec/jpeg_markers.h"

#include "codec/exif.h"
#include "codec/jpeg/marker_codes.h"

#define XMP_PREFIX "http://ns.adobe.com/xap/1.0/\0"
#define PHOTOSHOP_PREFIX "Photoshop 3.0\0"

typedef struct Walk {
    FlHeader *header;
    bool has_frame;
    bool has_resolution; /* The JFIF segment has one, so Pillow does not look in the EXIF block. */
} Walk;

/* Takes the next segment off `rest`. Stray bytes before it are passed over, as both Pillow and
 * libjpeg-turbo do. */
static bool next_segment(FlBytes *rest, int *marker, FlBytes *body)
{
    while (rest->size >= 4 &&
           (rest->data[0] != 0xFF || rest->data[1] == 0xFF || rest->data[1] == 0))
        *rest = fl_bytes_after(*rest, 1);
    if (rest->size < 4)
        return false;
    size_t length = fl_big_endian(rest->data + 2, 2);
    if (length < 2 || length + 2 > rest->size)
        return false;
    *marker = rest->data[1];
    *body = (FlBytes){rest->data + 4, length - 2};
    *rest = fl_bytes_after(*rest, length + 2);
    return true;
}

static bool read_frame(Walk *walk, int marker, FlBytes body)
{
    if (walk->has_frame || body.size < 6 || body.data[0] != 8)
        return false;
    int components = body.data[5];
    walk->has_frame = true;
    walk->header->height = (int)fl_big_endian(body.data + 1, 2);
    walk->header->width = (int)fl_big_endian(body.data + 3, 2);
    walk->header->can_shrink = true;
    walk->header->is_skimmed = marker != SOF2;
    walk->header->has_labels = components == 1;
    return components == 1 || components == 3 || components == 4;
}

/* Pillow forgives a Photoshop resource that is cut off, except just after its code. */
static bool photoshop_is_readable(FlBytes body)
{
    uint64_t at = sizeof PHOTOSHOP_PREFIX - 1;
    while (at + 6 <= body.size && memcmp(body.data + at, "8BIM", 4) == 0) {
        at += 6;
        if (at == body.size)
            return false;
        at += 1 + body.data[at];
        at += at & 1;
        if (at + 4 > body.size)
            break;
        at += 4 + (uint64_t)fl_big_endian(body.data + at, 4);
        at += at & 1;
    }
    return true;
}

static bool read_application(Walk *walk, int marker, FlBytes body)
{
    FlHeader *header = walk->header;
    if (marker == APP0 && FL_STARTS_WITH(body, "JFIF")) {
        if (body.size >= 12 && (body.data[7] == 1 || body.data[7] == 2))
            walk->has_resolution = true;
        return body.size >= 7;
    }
    if (marker == APP1 && FL_STARTS_WITH(body, "Exif\0\0")) {
        /* Pillow appends later blocks to the first, which changes nothing if that is whole. */
        if (header->exif.data)
            return header->exif.size > 6;
        header->exif = body;
    }
    if (marker == APP1 && FL_STARTS_WITH(body, XMP_PREFIX))
        header->xmp = fl_bytes_after(body, sizeof XMP_PREFIX - 1);
    if (marker == APP2 && FL_STARTS_WITH(body, "ICC_PROFILE\0"))
        return body.size >= 14;
    if (marker == APP13 && FL_STARTS_WITH(body, PHOTOSHOP_PREFIX))
        return photoshop_is_readable(body);
    if (marker == APP14 && FL_STARTS_WITH(body, "Adobe"))
        return body.size >= 7;
    return true;
}

bool fl_jpeg_read_markers(FlBytes file, FlHeader *header)
{
    if (!FL_STARTS_WITH(file, "\xFF\xD8\xFF"))
        return false;
    Walk walk = {.header = header};
    FlBytes rest = fl_bytes_after(file, 2), body;
    int marker;
    while (next_segment(&rest, &marker, &body)) {
        if (marker == SOS)
            return walk.has_frame && (walk.has_resolution || fl_exif_is_readable(header->exif));
        bool known = marker == DHT || marker == DQT || marker == DRI || marker == COM;
        if (marker == SOF0 || marker == SOF1 || marker == SOF2)
            known = read_frame(&walk, marker, body);
        else if (marker >= APP0 && marker <= APP15)
            known = read_application(&walk, marker, body);
        if (!known)
            return false;
    }
    return false;
}

/* It has no branches, so that it is vectorised. Most blocks hold only stuffed 0xFF bytes. */
static bool block_has_marker(const uint8_t *block)
{
    uint8_t found = 0;
    for (int i = 0; i < FL_SLACK; i++)
        found |= (block[i] == 0xFF ? 0xFF : 0) & block[i + 1];
    return found;
}

/* Returns the offset of the first marker, or the size if there is none. */
static size_t find_marker(FlBytes scan)
{
    for (size_t block = 0; block < scan.size; block += FL_SLACK) {
        if (!block_has_marker(scan.data + block))
            continue;
        for (size_t at = block; at < block + FL_SLACK && at + 1 < scan.size; at++)
            if (scan.data[at] == 0xFF && scan.data[at + 1] != 0)
                return at;
    }
    return scan.size;
}

bool fl_jpeg_scan_is_whole(FlBytes scan)
{
    for (;;) {
        scan = fl_bytes_after(scan, find_marker(scan));
        while (scan.size > 0 && scan.data[0] == 0xFF)
            scan = fl_bytes_after(scan, 1);
        if (scan.size == 0)
            return false;
        if (scan.data[0] < RST0 || scan.data[0] > RST7)
            return scan.data[0] == EOI;
    }
}
