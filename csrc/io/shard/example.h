/* Walks a tf.train.Example in place, so that a scan need not read the large values. Each `next`
 * gives FL_PARSED, then FL_PARSE_END; or FL_PARSE_BAD, also if a read failed. */
#ifndef FL_IO_SHARD_EXAMPLE_H
#define FL_IO_SHARD_EXAMPLE_H

#include "io/shard/input.h"

/* These are numbered as in feature.proto. A feature that has no kind is an empty list of
 * strings. */
typedef enum FlFeatureKind {
    FL_FEATURE_STRINGS = 1,
    FL_FEATURE_FLOATS,
    FL_FEATURE_INTEGERS,
} FlFeatureKind;

/* It starts as {.rest = the payload}. */
typedef struct FlExample {
    FlExtent rest, features;
} FlExample;

/* It starts as {kind, the list's message}. */
typedef struct FlValues {
    FlFeatureKind kind;
    FlExtent rest, packed;
} FlValues;

typedef struct FlFeature {
    FlExtent name;
    FlValues values;
} FlFeature;

typedef struct FlValue {
    FlExtent string;
    uint64_t number; /* It is an integer, or the bits of a float. */
} FlValue;

FlParse fl_example_next(FlInput *input, FlExample *example, FlFeature *feature);
FlParse fl_values_next(FlInput *input, FlValues *values, FlValue *value);

/* Returns whether the values are exactly one string. */
bool fl_values_are_one_string(FlInput *input, FlValues values, FlExtent *string);

#endif
