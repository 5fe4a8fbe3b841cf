#include "engine/fetch.h"

static bool field_waits(const FlField *field)
{
    if (field->kind == FL_FIELD_BYTES)
        return field->bytes.may_be_mapped;
    return fl_field_is_encoded(field);
}

bool fl_record_waits(const FlRecord *record)
{
    return field_waits(&record->image) || field_waits(&record->mask);
}

void fl_fetch(const FlRecord *record, FlArena *arena, FlStopwatch *watch, FlFetched *fetched)
{
    *fetched = (FlFetched){0};
    fetched->status = fl_field_load(&record->image, arena, watch, &fetched->image);
    if (fetched->status == FL_OK)
        fetched->status = fl_field_load(&record->mask, arena, watch, &fetched->mask);
}
