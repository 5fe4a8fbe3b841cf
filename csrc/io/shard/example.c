#include "io/shard/example.h"

#include <string.h>

#include "base/numeric.h"
#include "io/varint.h"

/* Says how protocol buffers encode a field. */
typedef enum Wire { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 } Wire;

typedef struct Field {
    uint64_t number;
    Wire wire;
    FlValue value;
} Field;

static bool take(FlExtent *rest, uint64_t size, FlExtent *taken)
{
    if (size > rest->size)
        return false;
    *taken = (FlExtent){rest->offset, size};
    *rest = (FlExtent){rest->offset + size, rest->size - size};
    return true;
}

static bool take_varint(FlInput *input, FlExtent *rest, uint64_t *value)
{
    FlExtent span = {rest->offset, fl_min_u64(rest->size, FL_VARINT_MAX_SIZE)};
    const uint8_t *start = fl_input_view(input, span), *at = start;
    return start && fl_varint_read(&at, start + span.size, value) && take(rest, at - start, &span);
}

static bool take_value(FlInput *input, FlExtent *rest, Wire wire, FlValue *value)
{
    *value = (FlValue){0};
    if (wire == VARINT)
        return take_varint(input, rest, &value->number);
    if (wire == DELIMITED)
        return take_varint(input, rest, &value->number) &&
               take(rest, value->number, &value->string);
    FlExtent span;
    if ((wire != FIXED32 && wire != FIXED64) || !take(rest, wire == FIXED32 ? 4 : 8, &span))
        return false;
    const uint8_t *bytes = fl_input_view(input, span);
    if (bytes)
        memcpy(&value->number, bytes, span.size);
    return bytes != NULL;
}

/* Passes over fields with numbers above `last`, which a later schema may have added. */
static FlParse next_field(FlInput *input, FlExtent *rest, uint64_t last, Field *field)
{
    while (rest->size) {
        uint64_t tag;
        if (!take_varint(input, rest, &tag))
            return FL_PARSE_BAD;
        field->number = tag >> 3;
        field->wire = (Wire)(tag & 7);
        if (field->number == 0 || !take_value(input, rest, field->wire, &field->value))
            return FL_PARSE_BAD;
        if (field->number <= last)
            return FL_PARSED;
    }
    return FL_PARSE_END;
}

static FlParse next_message(FlInput *input, FlExtent *rest, uint64_t last, Field *field)
{
    FlParse result = next_field(input, rest, last, field);
    return result == FL_PARSED && field->wire != DELIMITED ? FL_PARSE_BAD : result;
}

/* No writer gives a feature two lists, and TensorFlow's own parsers disagree on such a one. */
static bool read_list(FlInput *input, FlExtent message, FlValues *values)
{
    Field list;
    FlParse result = next_message(input, &message, FL_FEATURE_INTEGERS, &list);
    if (result == FL_PARSED) {
        *values = (FlValues){.kind = (FlFeatureKind)list.number, .rest = list.value.string};
        result = next_message(input, &message, FL_FEATURE_INTEGERS, &list);
    }
    return result == FL_PARSE_END;
}

static FlParse read_map_entry(FlInput *input, FlExtent entry, FlFeature *feature)
{
    enum { NAME = 1, VALUE };
    FlExtent empty = {entry.offset, 0};
    *feature = (FlFeature){.name = empty, .values = {.kind = FL_FEATURE_STRINGS, .rest = empty}};
    Field field;
    FlParse result;
    while ((result = next_message(input, &entry, VALUE, &field)) == FL_PARSED) {
        if (field.number == NAME)
            feature->name = field.value.string;
        else if (!read_list(input, field.value.string, &feature->values))
            return FL_PARSE_BAD;
    }
    return result == FL_PARSE_END ? FL_PARSED : result;
}

FlParse fl_example_next(FlInput *input, FlExample *example, FlFeature *feature)
{
    Field field;
    FlParse result;
    while ((result = next_message(input, &example->features, 1, &field)) == FL_PARSE_END) {
        result = next_message(input, &example->rest, 1, &field);
        if (result != FL_PARSED)
            return result;
        example->features = field.value.string;
    }
    return result == FL_PARSED ? read_map_entry(input, field.value.string, feature) : result;
}

FlParse fl_values_next(FlInput *input, FlValues *values, FlValue *value)
{
    Wire wire = values->kind == FL_FEATURE_STRINGS  ? DELIMITED
                : values->kind == FL_FEATURE_FLOATS ? FIXED32
                                                    : VARINT;
    while (!values->packed.size) {
        Field field;
        FlParse result = next_field(input, &values->rest, 1, &field);
        if (result != FL_PARSED)
            return result;
        if (field.wire == wire) {
            *value = field.value;
            return FL_PARSED;
        }
        if (field.wire != DELIMITED)
            return FL_PARSE_BAD;
        values->packed = field.value.string;
    }
    return take_value(input, &values->packed, wire, value) ? FL_PARSED : FL_PARSE_BAD;
}

bool fl_values_are_one_string(FlInput *input, FlValues values, FlExtent *string)
{
    FlValue value;
    if (values.kind != FL_FEATURE_STRINGS || fl_values_next(input, &values, &value) != FL_PARSED)
        return false;
    *string = value.string;
    return fl_values_next(input, &values, &value) == FL_PARSE_END;
}
