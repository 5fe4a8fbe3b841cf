#include "codec/exif.h"

#include "base/numeric.h"

enum { TAG_ORIENTATION = 0x112, TAG_X_RESOLUTION = 0x11A };
enum { BYTE = 1, ASCII = 2, SHORT = 3, LONG = 4, UNDEFINED = 7 };
enum { ENTRY_SIZE = 12, INLINE_SIZE = 4 };

/* Bytes a value, by TIFF type. */
static const uint8_t value_sizes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4};

typedef struct Directory {
    FlBytes tiff;
    bool big_endian;
    const uint8_t *entries;
    int count;
} Directory;

typedef struct Entry {
    uint32_t tag, type, count;
    const uint8_t *field; /* the values if they fit, else their offset */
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

/* Moves to the directory at `offset`. False unless Pillow would read all its entries. */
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

/* As in Pillow, the first entry with a value counts. */
static bool find(const Directory *directory, uint32_t tag, Entry *entry)
{
    for (int i = 0; i < directory->count; i++) {
        *entry = entry_at(directory, i);
        if (entry->tag == tag && entry->count > 0 && entry->type != 0)
            return true;
    }
    return false;
}

bool fl_exif_is_readable(FlBytes exif)
{
    Directory directory;
    Entry entry;
    if (!open_first(&directory, exif))
        return false;
    return !find(&directory, TAG_X_RESOLUTION, &entry) ||
           (entry.type != BYTE && entry.type != ASCII && entry.type != UNDEFINED);
}

/* The digit of the first match of: tiff:Orientation(="|>)[0-9] */
static int xmp_orientation(FlBytes xmp)
{
    static const char name[] = "tiff:Orientation";
    const uint8_t *match;
    while (xmp.size > 0 && (match = memmem(xmp.data, xmp.size, name, sizeof name - 1))) {
        xmp = fl_bytes_after(xmp, match - xmp.data + sizeof name - 1);
        size_t at = FL_STARTS_WITH(xmp, "=\"") ? 2 : FL_STARTS_WITH(xmp, ">") ? 1 : 0;
        if (at > 0 && at < xmp.size && xmp.data[at] >= '0' && xmp.data[at] <= '9')
            return xmp.data[at] - '0';
    }
    return 1;
}

bool fl_exif_orientation(FlBytes exif, FlBytes xmp, int *tag)
{
    Directory directory;
    Entry entry;
    if (!open_first(&directory, exif))
        return false;
    if (!find(&directory, TAG_ORIENTATION, &entry))
        *tag = xmp_orientation(xmp);
    else if (entry.count == 1 && (entry.type == SHORT || entry.type == LONG))
        *tag = (int)number(&directory, entry.field, value_sizes[entry.type]);
    else
        return false;
    return true;
}
