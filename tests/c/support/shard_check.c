#include "support/shard_check.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/crc32c.h"
#include "support/check.h"

static FlIndex index_of(const FlIndexWriter *writer)
{
    return (FlIndex){writer->entries.data, writer->entries.size, writer->ends.data,
                     writer->ends.size / sizeof(uint32_t)};
}

static void check_index(FlIndex index, uint32_t fields, size_t shard_size)
{
    for (size_t number = 0; number < index.count; number++) {
        FlEntry entry;
        CHECK(fl_index_entry(&index, number, &entry));
        FlRange range = {.stamp.size = shard_size, .checked = entry.record};
        for (const uint8_t *at = entry.items; at < entry.end;) {
            FlItem item;
            CHECK(fl_item_read(&at, entry.end, &item) && item.name < fields);
            range.wanted = item.span;
            CHECK(item.kind != FL_ITEM_SPAN || fl_range_is_valid(&range));
            CHECK(!item.kept || item.span.size <= FL_INDEX_MAX_KEPT);
        }
    }
}

static void check_narrowed(const FlScan *scan, size_t shard_size)
{
    uint64_t *serves = calloc(scan->fields.count + 1, sizeof *serves);
    CHECK(serves);
    serves[0] = 1;
    FlIndex index = index_of(&scan->index);
    FlIndexWriter narrow = {0};
    CHECK(fl_index_narrow(&index, serves, scan->fields.count, 1, &narrow));
    CHECK_EQUAL(index_of(&narrow).count, index.count);
    check_index(index_of(&narrow), scan->fields.count, shard_size);
    fl_index_writer_free(&narrow);
    free(serves);
}

static void check_same(FlBuffer a, FlBuffer b)
{
    CHECK(a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0));
}

void check_scan(FlScanner *scanner, const uint8_t *data, size_t size)
{
    int file = memfd_create("shard", 0);
    CHECK(file >= 0 && write(file, data, size) == (ssize_t)size);
    FlInput inputs[] = {fl_input_of_memory(data, size), fl_input_of_file(file, size)};
    FlScan scans[2] = {0};
    for (int i = 0; i < 2; i++) {
        FlScanControl control = {0};
        CHECK_EQUAL(scanner(&inputs[i], &control, &scans[i]), 0);
        CHECK(control.bytes <= size && scans[i].damage.offset <= size);
    }
    check_same(scans[0].index.entries, scans[1].index.entries);
    check_same(scans[0].index.ends, scans[1].index.ends);
    CHECK(!scans[0].damage.problem == !scans[1].damage.problem);
    check_index(index_of(&scans[0].index), scans[0].fields.count, size);
    check_narrowed(&scans[0], size);
    for (int i = 0; i < 2; i++) {
        fl_scan_free(&scans[i]);
        fl_input_free(&inputs[i]);
    }
    close(file);
}

void append_checksum(uint8_t *data, size_t size)
{
    uint32_t crc = fl_crc32c(data, size), masked = (crc >> 15 | crc << 17) + 0xa282ead8;
    memcpy(data + size, &masked, sizeof masked);
}
