#include <errno.h>

#include "io/shard/example.h"
#include "io/shard/scan.h"
#include "io/shard/tfrecord.h"

/* A record with a longer name gets no items. Whoever reads it then parses all of it. */
enum { MAX_NAME = 4096 };

static FlItem item_of(FlInput *input, FlValues values)
{
    FlExtent string;
    if (fl_values_are_one_string(input, values, &string))
        return fl_item_of_bytes(input, string);
    if (values.kind == FL_FEATURE_STRINGS)
        return (FlItem){.kind = FL_ITEM_OTHER};
    FlItem item = fl_item_of_bytes(input, values.rest);
    FlItemKind kind = values.kind == FL_FEATURE_FLOATS ? FL_ITEM_FLOATS : FL_ITEM_INTEGERS;
    item.kind = item.kept ? kind : FL_ITEM_OTHER;
    return item;
}

/* A payload that is not an Example gets an entry without items. */
static bool add_record(FlInput *input, FlExtent payload, FlScan *scan)
{
    fl_entry_begin(&scan->index, payload, NULL, 0);
    uint32_t start_of_items = scan->index.entries.size;
    FlExample example = {.rest = payload};
    FlFeature feature;
    FlParse result;
    while ((result = fl_example_next(input, &example, &feature)) == FL_PARSED) {
        const uint8_t *text =
            feature.name.size <= MAX_NAME ? fl_input_view(input, feature.name) : NULL;
        if (!text)
            break;
        uint32_t name = fl_names_add(&scan->fields, text, feature.name.size);
        if (name == FL_NO_NAME)
            return false;
        FlItem item = item_of(input, feature.values);
        item.name = name;
        fl_item_write(&scan->index.entries, &item);
    }
    if (result != FL_PARSE_END)
        scan->index.entries.size = start_of_items;
    return fl_entry_end(&scan->index);
}

int fl_scan_tfrecord(FlInput *input, FlScanControl *control, FlScan *scan)
{
    uint64_t offset = 0;
    FlExtent payload;
    FlParse result;
    while ((result = fl_tfrecord_read(input, offset, &payload)) == FL_PARSED) {
        if (!fl_scan_advance(control, fl_tfrecord_end(payload) - offset))
            return ECANCELED;
        if (!add_record(input, payload, scan))
            return ENOMEM;
        offset = fl_tfrecord_end(payload);
    }
    fl_damage_note(&scan->damage, input, result, offset);
    return input->error;
}
