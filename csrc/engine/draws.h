/* Makes a batch's random draws in the order of its samples, as one of torch's workers would.
 *
 * A draw needs only the image's size. So each sample is read and probed, on any thread, and then
 * waits for its turn. At its turn the generators' place is bookmarked and the program is drawn,
 * which only moves them on. The sample later draws again from its bookmarks, and is decoded.
 *
 *   UNSIZED -> READING -> UNDRAWN -> RUNNING -> [PAUSED ->] FETCHED or QUEUED, as in schedule.h
 *
 * A file that cannot be loaded draws nothing. If that shows only once it is decoded, the turn goes
 * back to it and the later samples are made again. That never reaches another batch, because a
 * batch begins to draw only when the one before it has made its generators final.
 *
 * No thread ever sleeps on a turn, so a sample that is parked, slow, failed or withdrawn holds up
 * only the draws that come after it.
 *
 * The engine's lock guards an FlDraws and each `is_final`. The exceptions are `after->twisters`,
 * `copies` and `latest`. Those belong to the thread that holds the sample at the turn, as RUNNING
 * or PAUSED. Final generators are never written again. */
#ifndef FL_ENGINE_DRAWS_H
#define FL_ENGINE_DRAWS_H

#include "ops/program.h"

/* The layout is shared with fastloader/_execute/engine_draws.py. */
typedef struct FlGenerators {
    FlTwister twisters[FL_GENERATORS];
    uint32_t is_final;
} FlGenerators;

/* All zeros is a batch whose records bring their own randomness. */
typedef struct FlDraws {
    const FlGenerators *before; /* Both are the submitter's. */
    FlGenerators *after;
    unsigned used; /* It has a bit for each FlGenerator that may move. */
    /* The turn passes a failed sample, which must then be dropped unless it is the last. Otherwise
     * it stops there until the consumer has decided. */
    bool skips;
    bool pauses; /* The turn stops after each draw, for the consumer to make draws of its own. */

    bool has_begun;
    int turn;       /* This slot draws next. */
    int stale_from; /* The turn must go back to this slot. It is the count of samples if none. */
    FlArena copies; /* It holds the bookmarks' words. */
    const FlTwister *latest[FL_GENERATORS];
} FlDraws;

/* Holds a twister's state. Its words seldom change, so many bookmarks share one copy of them. */
typedef struct FlBookmark {
    const FlTwister *copy; /* It is NULL for a generator that is not used. */
    uint32_t next, spare_normal[2], has_spare_normal;
} FlBookmark;

/* This is a sample's part. It belongs to whoever holds the sample. */
typedef struct FlDrawn {
    FlCanvas canvas;
    FlBookmark bookmarks[FL_GENERATORS];
    bool has_drawn;  /* The later samples' bookmarks rest on its draws. */
    bool is_resized; /* It turned out to have another canvas than it drew for. */
} FlDrawn;

typedef struct FlBatch FlBatch;

/* Makes a batch that has its records, and is not yet submitted, draw in order. */
void fl_draws_order(FlBatch *batch, const FlGenerators *before, FlGenerators *after, unsigned used,
                    bool skips);

/* Makes the turn pause from here on. The batch must be unsubmitted, or wait for the consumer. */
void fl_draws_pause(FlBatch *batch);

/* These two need no lock. The first returns false when out of memory. */
bool fl_draws_bookmark(FlDraws *draws, FlDrawn *drawn);
void fl_draws_restore(const FlDrawn *drawn, FlTwister *twisters);

/* The rest take the engine's lock held, and a batch that draws in order. */

/* Lets the sample wait for its turn, or for its size if the record does not give that. */
void fl_draws_enqueue(FlBatch *batch, int slot);

/* Notes that a sample which had drawn has been computed, or has failed. */
void fl_draws_note_outcome(FlBatch *batch, int slot);

/* Moves the turn as far as that takes no draw, forwards or back. Returns whether it moved. */
bool fl_draws_catch_up(FlBatch *batch);

/* Returns how many samples can draw now, one after the other. */
int fl_draws_due(const FlBatch *batch, int at_most);

/* Returns whether the turn waits for its own sample to be read. */
bool fl_draws_need_read(const FlBatch *batch);

/* Returns whether the turn has passed every sample, and need not go back. */
bool fl_draws_are_over(const FlBatch *batch);

/* Returns whether only the consumer can move the batch on. The turn then stays where it is. */
bool fl_draws_wait_for_consumer(const FlBatch *batch);

#endif
