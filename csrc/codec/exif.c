#include "codec/exif.h"

#include "base/numeric.h"

enum { TAG_PHOTOMETRIC = 262, TAG_ORIENTATION = 274, TAG_X_RESOLUTION = 282 };
enum { TAG_EXIF = 34665, TAG_GPS = 34853, TAG_INTEROP = 40965 }; /* These point to directories. */
enum { BYTE = 1, ASCII, SHORT, LONG, RATIONAL, UNDEFINED = 7, SIGNED_RATIONAL = 10 };
enum { ENTRY_SIZE = 12, INLINE_SIZE = 4 };

/* This gives the bytes of one value of each TIFF type. */
static const uint8_t value_sizes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4};

typedef struct Directory {
    FlBytes tiff;
    bool big_endian;
    const uint8_t *entries;
    int count;
} Directory;

typedef struct Entry {
    uint32_t tag, type, count;
    const uint8_t *field; /* It holds the values if they fit, or else their offset. */
} Entry;

static uint32_t number(const Directory *directory, const uint8_t *bytes, int size)
{
    return directory->big_endian ? fl_big_endian(bytes, size) : fl_little_endian(bytes, size);
}

static Entry entry_at(const Directory *directory, int index)
{
    const uint8_t *bytes = directory->entries + index * ENTRY_SIZE;
    return (Entry){number(directory, bytes, 2), number(directory, bytes + 2, 2),
                   number(directory, bytes + 4, 4), bytes + 8};
}

/* Moves to the directory at `offset`. Returns false unless Pillow would read all its entries. */
static bool enter(Directory *directory, uint64_t offset)
{
    FlBytes tiff = directory->tiff;
    if (offset + 2 > tiff.size)
        return false;
    directory->count = (int)number(directory, tiff.data + offset, 2);
    directory->entries = tiff.data + offset + 2;
    if (offset + 2 + directory->count * ENTRY_SIZE > tiff.size)
        return false;
    uint64_t total = 0;
    for (int i = 0; i < directory->count; i++) {
        Entry entry = entry_at(directory, i);
        if (entry.type >= FL_COUNT(value_sizes))
            return false;
        uint64_t size = (uint64_t)entry.count * value_sizes[entry.type];
        if (size <= INLINE_SIZE)
            continue;
        total += size;
        if (total > tiff.size || number(directory, entry.field, 4) + size > tiff.size)
            return false;
    }
    return true;
}

static bool open_first(Directory *directory, FlBytes exif)
{
    if (FL_STARTS_WITH(exif, "Exif\0\0"))
        exif = fl_bytes_after(exif, 6);
    *directory = (Directory){.tiff = exif, .big_endian = FL_STARTS_WITH(exif, "MM\0*")};
    if (exif.size == 0)
        return true;
    return exif.size >= 8 && (directory->big_endian || FL_STARTS_WITH(exif, "II*\0")) &&
           enter(directory, number(directory, exif.data + 4, 4));
}

static bool has_value(Entry entry)
{
    return entry.count > 0 && entry.type != 0;
}

/* Returns how many entries give `tag` a value, and sets `*found` to one. Which of several counts
 * depends on Pillow's version. */
static int find(const Directory *directory, uint32_t tag, Entry *found)
{
    int count = 0;
    for (int i = 0; i < directory->count; i++) {
        Entry entry = entry_at(directory, i);
        if (entry.tag == tag && has_value(entry)) {
            *found = entry;
            count++;
        }
    }
    return count;
}

bool fl_exif_is_readable(FlBytes exif)
{
    Directory directory;
    Entry entry = {0};
    if (!open_first(&directory, exif))
        return false;
    int count = find(&directory, TAG_X_RESOLUTION, &entry);
    return count == 0 ||
           (count == 1 && entry.type != BYTE && entry.type != ASCII && entry.type != UNDEFINED);
}

/* After turning an image Pillow writes its EXIF block again, giving the tags that it knows their
 * standard types, and fails if a value does not fit. These are the values that are sure to. */
typedef enum Kind { DOUBTFUL, ANY, BINARY, TEXT, SMALL, INTEGER, FRACTION, POINTER } Kind;

static Kind main_kind(uint32_t tag)
{
    static const struct {
        uint16_t first, last;
        Kind kind;
    } ranges[] = {
        {0, 253, ANY},        {254, 266, SMALL},    {269, 272, TEXT},    {274, 281, SMALL},
        {282, 283, FRACTION}, {284, 284, SMALL},    {296, 301, SMALL},   {305, 316, TEXT},
        {318, 319, FRACTION}, {322, 323, INTEGER},  {513, 514, INTEGER}, {529, 529, FRACTION},
        {530, 531, SMALL},    {532, 532, FRACTION}, {700, 700, BINARY},  {701, 32994, ANY},
        {33432, 33723, TEXT}, {34854, 36863, ANY},  {36865, 37723, ANY}, {37725, 40959, ANY},
        {41731, 45055, ANY},  {45582, 50740, ANY},  {50840, 65535, ANY},
    };
    for (size_t i = 0; i < FL_COUNT(ranges); i++)
        if (tag >= ranges[i].first && tag <= ranges[i].last)
            return ranges[i].kind;
    return tag == TAG_EXIF || tag == TAG_GPS ? POINTER : DOUBTFUL;
}

static Kind gps_kind(uint32_t tag)
{
    static const Kind kinds[] = {
        BINARY,   TEXT, FRACTION, TEXT, FRACTION, BINARY, FRACTION, FRACTION, TEXT,  TEXT,     TEXT,
        FRACTION, TEXT, FRACTION, TEXT, FRACTION, TEXT,   FRACTION, TEXT,     TEXT,  FRACTION, TEXT,
        FRACTION, TEXT, FRACTION, TEXT, FRACTION, TEXT,   TEXT,     TEXT,     SMALL, FRACTION,
    };
    return tag < FL_COUNT(kinds) ? kinds[tag] : DOUBTFUL;
}

/* `parent` is the tag that points to the directory, or 0 for the first. */
static Kind kind_of(uint32_t parent, uint32_t tag)
{
    enum { STRIP_OFFSETS = 273, EXIF_VERSION = 36864, FLASHPIX_VERSION = 40960, CFA = 41730 };
    if (parent == 0)
        return main_kind(tag);
    if (parent == TAG_GPS)
        return gps_kind(tag);
    if (tag == STRIP_OFFSETS)
        return DOUBTFUL;
    if (parent == TAG_INTEROP)
        return tag <= 2 ? TEXT : ANY;
    if (tag == EXIF_VERSION || tag == FLASHPIX_VERSION || tag == CFA)
        return TEXT;
    return tag == TAG_INTEROP ? POINTER : ANY;
}

static bool fits(const Directory *directory, Entry entry, Kind kind)
{
    bool binary = entry.type == BYTE || entry.type == UNDEFINED;
    bool one_long = entry.type == LONG && entry.count == 1;
    switch (kind) {
    case ANY:
        return entry.type != SIGNED_RATIONAL || entry.count == 1;
    case BINARY:
        return binary;
    case TEXT:
        return binary || entry.type == ASCII;
    case SMALL:
        if (entry.tag == TAG_PHOTOMETRIC && entry.count > 1)
            return false;
        return entry.type == SHORT || (one_long && number(directory, entry.field, 4) <= UINT16_MAX);
    case INTEGER:
        return entry.type == SHORT || entry.type == LONG;
    case FRACTION:
        return entry.type == RATIONAL;
    case POINTER:
        return one_long;
    default:
        return false;
    }
}

/* It recurses at most three levels deep. */
static bool is_writable(const Directory *directory, uint32_t parent)
{
    uint32_t followed = 0;
    for (int i = 0; i < directory->count; i++) {
        Entry entry = entry_at(directory, i);
        if (!has_value(entry))
            continue;
        Kind kind = kind_of(parent, entry.tag);
        if (!fits(directory, entry, kind))
            return false;
        if (kind != POINTER)
            continue;
        /* Repeated pointers would make the work grow with the cube of the size. */
        Directory child = *directory;
        if (++followed > 2 || !enter(&child, number(directory, entry.field, 4)) ||
            !is_writable(&child, entry.tag))
            return false;
    }
    return true;
}

/* Returns the digit of the first match of tiff:Orientation(="|>)[0-9]. */
static int xmp_orientation(FlBytes xmp)
{
    static const char name[] = "tiff:Orientation";
    while (xmp.size > 0) {
        const uint8_t *match = memmem(xmp.data, xmp.size, name, sizeof name - 1);
        if (!match)
            break;
        xmp = fl_bytes_after(xmp, match - xmp.data + sizeof name - 1);
        size_t at = FL_STARTS_WITH(xmp, "=\"") ? 2 : FL_STARTS_WITH(xmp, ">") ? 1 : 0;
        if (at > 0 && at < xmp.size && xmp.data[at] >= '0' && xmp.data[at] <= '9')
            return xmp.data[at] - '0';
    }
    return 1;
}

static bool turns_image(int tag)
{
    return tag >= 2 && tag <= 8;
}

bool fl_exif_orientation(FlBytes exif, FlBytes xmp, int *tag)
{
    Directory directory;
    Entry entry = {0};
    if (!open_first(&directory, exif))
        return false;
    int count = find(&directory, TAG_ORIENTATION, &entry);
    if (count == 0) {
        /* Whether Pillow then heeds the XMP packet depends on its version and on the format. */
        *tag = 1;
        return !turns_image(xmp_orientation(xmp));
    }
    if (count > 1 || entry.count != 1 || (entry.type != SHORT && entry.type != LONG))
        return false;
    *tag = (int)number(&directory, entry.field, value_sizes[entry.type]);
    return !turns_image(*tag) || is_writable(&directory, 0);
}
