/* A batch holds records, and the places where their results go. */
#ifndef FL_ENGINE_BATCH_H
#define FL_ENGINE_BATCH_H

#include "engine/counters.h"
#include "engine/draws.h"
#include "engine/pool.h"
#include "engine/record.h"
#include "ops/kernels/mix.h"

/* The order is shared with fastloader/_batch/outputs.py. */
typedef enum FlRole {
    FL_ROLE_IMAGE,      /* It takes the trace's next view. */
    FL_ROLE_MASK,       /* Its values are int64. */
    FL_ROLE_BOXES,      /* Its values are float32, with a row for each box. */
    FL_ROLE_BOX_ORIGIN, /* It gives the record's row for each of those boxes, as int64. */
    FL_ROLES,
} FlRole;

typedef struct FlShape {
    int channels, height, width;
} FlShape;

/* A result of the expected shape goes into its slot of `dense`. A result of any other shape gets a
 * block from the pool. */
typedef struct FlOutput {
    FlRole role;
    FlDType dtype; /* It applies only to an image. */
    bool interleaved;
    FlShape expected;
    uint8_t *dense; /* It is the submitter's memory, or NULL. */
    /* If not 0, slots are this large and hold images packed for the GPU (cuda/finish.h). An image
     * that cannot be packed gets a block, as if it had another shape. */
    size_t packed_size;
} FlOutput;

typedef struct FlResult {
    FlShape shape;
    FlBlock *block; /* It is owned, and NULL if the result lies in the dense output. */
} FlResult;

typedef enum FlSampleState {
    FL_SAMPLE_QUEUED,
    FL_SAMPLE_READING,
    FL_SAMPLE_FETCHED, /* It waits for a worker. */
    FL_SAMPLE_RUNNING,
    FL_SAMPLE_PARKED, /* The C has declined it, and it waits for Python. */
    FL_SAMPLE_TAKEN,  /* Python is working on it. */
    FL_SAMPLE_FAILED, /* It waits for the consumer to replace it, drop it or give up. */
    FL_SAMPLE_DROPPED,
    FL_SAMPLE_DONE,
    /* Only a batch that draws in order has the next three; see draws.h. */
    FL_SAMPLE_UNSIZED,
    FL_SAMPLE_UNDRAWN,
    FL_SAMPLE_PAUSED,
    FL_SAMPLE_STATES,
} FlSampleState;

typedef struct FlSample {
    FlRecord record;
    FlSampleState state;
    FlStatus status;
    char message[FL_MESSAGE_SIZE]; /* It is set along with FL_INVALID. */
    FlResult *results;             /* There is one for each output. */
    /* The engine lends this from the read until the sample is computed. Otherwise it is NULL. */
    struct FlReadBuffer *buffer;
    FlDrawn drawn;
    int64_t ns; /* This much time was spent on the sample. */
} FlSample;

typedef enum FlBatchPhase {
    FL_BATCH_FILLING,
    FL_BATCH_FINISHING, /* A thread is in fl_batch_finish. */
    FL_BATCH_FINISHED,
} FlBatchPhase;

struct FlBatch {
    FlPool *pool;
    FlOutput *outputs;
    int output_count;
    FlSample *samples;
    int sample_count;
    FlMix mix; /* It applies to the first output. */

    /* Once submitted, these and the samples' states are guarded by the engine's lock. The rest of
     * a sample belongs to the thread that runs or took it. */
    int in_state[FL_SAMPLE_STATES];
    int first_in[FL_SAMPLE_STATES]; /* No sample in that state has a lower slot. */
    FlBatchPhase phase;
    bool is_withdrawn;
    FlCounters counters;
    int64_t asleep_ns; /* This sums the reads that were seen to wait for storage. */
    FlDraws draws;
    FlBatch *next;
};

static inline bool fl_batch_draws_in_order(const FlBatch *batch)
{
    return batch->draws.after != NULL;
}

/* Returns a batch that borrows the pool, or NULL when out of memory. The caller fills in the
 * outputs and the records. */
FlBatch *fl_batch_new(FlPool *pool, int sample_count, int output_count);
/* Releases the results' blocks; the dense outputs remain the submitter's. */
void fl_batch_free(FlBatch *batch);

void fl_batch_set_state(FlBatch *batch, int slot, FlSampleState state);

/* Moves the first sample in state `from` to state `to`, and returns its slot. There must be such a
 * sample. */
int fl_batch_move_first(FlBatch *batch, FlSampleState from, FlSampleState to);

/* Returns the first batch of a list that has a sample in this state, or NULL. */
FlBatch *fl_batch_first_with(FlBatch *list, FlSampleState state);

/* Returns whether every sample is done or dropped. */
bool fl_batch_is_complete(const FlBatch *batch);

/* Returns whether the batch is finished, or waits only for the consumer to deal with its failed
 * or paused samples. */
bool fl_batch_is_settled(const FlBatch *batch);

size_t fl_output_item_size(const FlOutput *output);

/* Returns where a sample's result of this shape is to be written, or NULL when out of memory. */
void *fl_batch_place(FlBatch *batch, int slot, int output, FlShape shape);

/* Packs an image into its slot, if both the output and the image allow it. */
bool fl_batch_pack(FlBatch *batch, int slot, int output, FlShape shape, const FlTile *tile);

/* Runs the batch step, once every sample is done or dropped. It closes the gaps that dropped
 * samples left in dense outputs. It then mixes the first output, if all of its results are
 * dense. */
void fl_batch_finish(FlBatch *batch);

#endif
