#include "io/shard/scan.h"

void fl_scan_free(FlScan *scan)
{
    fl_index_writer_free(&scan->index);
    fl_names_free(&scan->fields);
}

bool fl_scan_advance(FlScanControl *control, uint64_t bytes)
{
    atomic_fetch_add_explicit(&control->bytes, bytes, memory_order_relaxed);
    return !atomic_load_explicit(&control->cancelled, memory_order_relaxed);
}

void fl_damage_note(FlDamage *damage, const FlInput *input, FlParse result, uint64_t offset)
{
    damage->offset = offset;
    if (result == FL_PARSE_BAD)
        damage->problem = input->problem;
    else if (result == FL_PARSE_SHORT)
        damage->problem = "the shard is cut off";
}

FlItem fl_item_of_bytes(FlInput *input, FlExtent span)
{
    const uint8_t *kept = span.size <= FL_INDEX_MAX_KEPT ? fl_input_view(input, span) : NULL;
    return (FlItem){.kind = kept ? FL_ITEM_BYTES : FL_ITEM_SPAN, .span = span, .kept = kept};
}
