/* Inflates a zlib stream through ISA-L, one block at a time, from its start or from any block. */
#ifndef FL_CODEC_PNG_INFLATE_H
#define FL_CODEC_PNG_INFLATE_H

#include "base/arena.h"
#include "codec/bytes.h"

enum {
    FL_DEFLATE_WINDOW = 32768, /* A match reaches back at most this many bytes. */
    FL_DEFLATE_MAX_RATIO = 1032,
    FL_ZLIB_HEADER_BITS = 16,
};

/* Says where a block starts: at which bit of the stream, and after how many bytes of output. */
typedef struct FlInflatePoint {
    uint64_t bit, offset;
} FlInflatePoint;

/* Asks for the first block that starts at or after both parts of `earliest`. */
typedef struct FlInflateWatch {
    FlInflatePoint earliest; /* Its offset is at least FL_DEFLATE_WINDOW. */
    uint8_t *window;         /* It receives the FL_DEFLATE_WINDOW bytes before that block. */
    bool is_found;
    FlInflatePoint found;
} FlInflateWatch;

typedef struct FlInflater FlInflater;

/* The inflater lives in the arena. Returns NULL when out of memory. */
FlInflater *fl_inflater_new(FlArena *arena);

/* Starts a stream that is to be checked to its end. `watch` may be NULL, and is borrowed. */
bool fl_inflater_start(FlInflater *inflater, FlBytes stream, FlInflateWatch *watch);

/* Starts at a block of a stream that has been checked before, to read about `wanted` bytes. The
 * window holds the output before that block. */
void fl_inflater_restart(FlInflater *inflater, FlBytes stream, uint64_t bit, FlBytes window,
                         uint64_t wanted);

/* Gives the next bytes, or passes over them if `to` is NULL. Returns false if the stream is
 * damaged, ends sooner, or is a long run of tiny blocks. */
bool fl_inflater_read(FlInflater *inflater, uint8_t *to, uint64_t size);

/* Returns whether a started stream ends, with the right checksum, within `most` further bytes. */
bool fl_inflater_finish(FlInflater *inflater, uint64_t most);

#endif
