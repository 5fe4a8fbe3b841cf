#include "engine/batch.h"

#include <stdlib.h>
#include <string.h>

#include "cuda/finish.h"

FlBatch *fl_batch_new(FlPool *pool, int sample_count, int output_count)
{
    size_t result_count = (size_t)sample_count * output_count;
    FlBatch *batch =
        calloc(1, sizeof(FlBatch) + output_count * sizeof(FlOutput) +
                      sample_count * sizeof(FlSample) + result_count * sizeof(FlResult));
    if (!batch)
        return NULL;
    batch->pool = pool;
    batch->outputs = (FlOutput *)(batch + 1);
    batch->output_count = output_count;
    batch->samples = (FlSample *)(batch->outputs + output_count);
    batch->sample_count = sample_count;
    batch->in_state[FL_SAMPLE_QUEUED] = sample_count;
    FlResult *results = (FlResult *)(batch->samples + sample_count);
    for (int i = 0; i < sample_count; i++)
        batch->samples[i].results = results + (size_t)i * output_count;
    return batch;
}

void fl_batch_free(FlBatch *batch)
{
    for (int i = 0; batch && i < batch->sample_count; i++)
        for (int k = 0; k < batch->output_count; k++)
            fl_block_release(batch->samples[i].results[k].block);
    if (batch)
        fl_arena_free(&batch->draws.copies);
    free(batch);
}

void fl_batch_set_state(FlBatch *batch, int slot, FlSampleState state)
{
    batch->in_state[batch->samples[slot].state]--;
    batch->in_state[state]++;
    batch->samples[slot].state = state;
    if (slot < batch->first_in[state])
        batch->first_in[state] = slot;
}

int fl_batch_move_first(FlBatch *batch, FlSampleState from, FlSampleState to)
{
    int slot = batch->first_in[from];
    while (batch->samples[slot].state != from)
        slot++;
    batch->first_in[from] = slot + 1;
    fl_batch_set_state(batch, slot, to);
    return slot;
}

FlBatch *fl_batch_first_with(FlBatch *list, FlSampleState state)
{
    while (list && list->in_state[state] == 0)
        list = list->next;
    return list;
}

bool fl_batch_is_complete(const FlBatch *batch)
{
    const int *count = batch->in_state;
    return count[FL_SAMPLE_DONE] + count[FL_SAMPLE_DROPPED] == batch->sample_count &&
           (!fl_batch_draws_in_order(batch) || fl_draws_are_over(batch));
}

bool fl_batch_is_settled(const FlBatch *batch)
{
    const int *count = batch->in_state;
    int failed = count[FL_SAMPLE_FAILED];
    if (batch->phase == FL_BATCH_FINISHED)
        return true;
    if (fl_batch_draws_in_order(batch))
        return fl_draws_wait_for_consumer(batch);
    return failed > 0 &&
           failed + count[FL_SAMPLE_DONE] + count[FL_SAMPLE_DROPPED] == batch->sample_count;
}

size_t fl_output_item_size(const FlOutput *output)
{
    if (output->role == FL_ROLE_IMAGE)
        return fl_dtype_size(output->dtype);
    return output->role == FL_ROLE_BOXES ? sizeof(float) : sizeof(int64_t);
}

static size_t result_size(const FlOutput *output, FlShape shape)
{
    return fl_output_item_size(output) * shape.channels * shape.height * shape.width;
}

/* Returns whether a result of this shape fits its slot of the dense output. */
static bool begin_result(FlResult *result, const FlOutput *target, FlShape shape)
{
    /* The slot may hold part of an earlier record's results. */
    fl_block_release(result->block);
    *result = (FlResult){.shape = shape};
    return target->dense && memcmp(&shape, &target->expected, sizeof shape) == 0;
}

void *fl_batch_place(FlBatch *batch, int slot, int output, FlShape shape)
{
    const FlOutput *target = &batch->outputs[output];
    FlResult *result = &batch->samples[slot].results[output];
    size_t size = result_size(target, shape);
    if (begin_result(result, target, shape) && !target->packed_size)
        return target->dense + slot * size;
    result->block = fl_pool_take(batch->pool, size);
    return result->block ? fl_block_data(result->block) : NULL;
}

bool fl_batch_pack(FlBatch *batch, int slot, int output, FlShape shape, const FlTile *tile)
{
    const FlOutput *target = &batch->outputs[output];
    return target->packed_size &&
           begin_result(&batch->samples[slot].results[output], target, shape) &&
           fl_pack(tile, target->dtype, target->dense + slot * target->packed_size);
}

/* Returns whether every result lies in the dense output. */
static bool close_gaps(const FlBatch *batch, int k)
{
    const FlOutput *output = &batch->outputs[k];
    size_t size = output->packed_size ? output->packed_size : result_size(output, output->expected);
    size_t kept = 0;
    bool is_dense = output->dense != NULL;
    for (size_t slot = 0; output->dense && slot < (size_t)batch->sample_count; slot++) {
        const FlSample *sample = &batch->samples[slot];
        if (sample->state != FL_SAMPLE_DONE)
            continue;
        if (sample->results[k].block)
            is_dense = false;
        else if (kept != slot)
            memcpy(output->dense + kept * size, output->dense + slot * size, size);
        kept++;
    }
    return is_dense;
}

void fl_batch_finish(FlBatch *batch)
{
    for (int k = 0; k < batch->output_count; k++) {
        const FlOutput *output = &batch->outputs[k];
        FlShape shape = output->expected;
        if (close_gaps(batch, k) && k == 0)
            fl_mix(&batch->mix,
                   (FlImageStack){output->dense, batch->in_state[FL_SAMPLE_DONE], shape.channels,
                                  shape.height, shape.width, output->dtype, output->interleaved});
    }
}
