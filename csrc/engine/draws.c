#include "engine/draws.h"

#include <string.h>

#include "base/numeric.h"
#include "engine/batch.h"
#include "engine/source.h"

/* A refill changes every word, so a few of them tell whether there has been one. */
enum { COMPARED_WORDS = 4 };

void fl_draws_order(FlBatch *batch, const FlGenerators *before, FlGenerators *after, unsigned used,
                    bool skips)
{
    batch->draws = (FlDraws){before, after, used, skips, .stale_from = batch->sample_count};
    for (int slot = 0; slot < batch->sample_count; slot++)
        if (batch->samples[slot].state == FL_SAMPLE_QUEUED)
            fl_draws_enqueue(batch, slot);
}

void fl_draws_pause(FlBatch *batch)
{
    batch->draws.pauses = true;
    batch->draws.used = (1u << FL_GENERATORS) - 1;
}

bool fl_draws_bookmark(FlDraws *draws, FlDrawn *drawn)
{
    for (int i = 0; i < FL_GENERATORS; i++) {
        const FlTwister *now = &draws->after->twisters[i], *latest = draws->latest[i];
        if (!(draws->used >> i & 1))
            continue;
        if (!latest || memcmp(latest->word, now->word, COMPARED_WORDS * sizeof *now->word) != 0) {
            FlTwister *copy = fl_arena_alloc(&draws->copies, sizeof *copy);
            if (!copy)
                return false;
            *copy = *now;
            draws->latest[i] = copy;
        }
        drawn->bookmarks[i] = (FlBookmark){draws->latest[i],
                                           now->next,
                                           {now->spare_normal[0], now->spare_normal[1]},
                                           now->has_spare_normal};
    }
    return true;
}

void fl_draws_restore(const FlDrawn *drawn, FlTwister *twisters)
{
    for (int i = 0; i < FL_GENERATORS; i++) {
        const FlBookmark *bookmark = &drawn->bookmarks[i];
        if (!bookmark->copy)
            continue;
        memcpy(twisters[i].word, bookmark->copy->word, sizeof twisters[i].word);
        memcpy(twisters[i].spare_normal, bookmark->spare_normal, sizeof bookmark->spare_normal);
        twisters[i].next = bookmark->next;
        twisters[i].has_spare_normal = bookmark->has_spare_normal;
    }
}

void fl_draws_enqueue(FlBatch *batch, int slot)
{
    FlSample *sample = &batch->samples[slot];
    const FlField *image = &sample->record.image;
    bool is_sized = image->kind == FL_FIELD_PIXELS;
    sample->drawn = (FlDrawn){0};
    if (is_sized)
        sample->drawn.canvas = fl_pixels_canvas(&image->pixels);
    /* The turn may have skipped the last sample. Otherwise it must not even be written, since the
     * consumer of a settled batch reads it without the lock. */
    if (slot < batch->draws.turn)
        batch->draws.turn = slot;
    fl_batch_set_state(batch, slot, is_sized ? FL_SAMPLE_UNDRAWN : FL_SAMPLE_UNSIZED);
}

void fl_draws_note_outcome(FlBatch *batch, int slot)
{
    FlSample *sample = &batch->samples[slot];
    bool has_failed = sample->state == FL_SAMPLE_FAILED || sample->state == FL_SAMPLE_DROPPED;
    if (!has_failed && !sample->drawn.is_resized)
        return;
    batch->draws.stale_from = fl_min(batch->draws.stale_from, slot);
    sample->drawn.has_drawn = !has_failed;
    sample->drawn.is_resized = false;
}

static bool is_at_turn(const FlBatch *batch, FlSampleState state)
{
    const FlDraws *draws = &batch->draws;
    return draws->has_begun && draws->turn < batch->sample_count &&
           batch->samples[draws->turn].state == state;
}

static bool is_stale(const FlBatch *batch)
{
    return batch->draws.stale_from < batch->sample_count;
}

/* Returns whether nothing more will happen to the samples before the turn. */
static bool is_at_rest(const FlBatch *batch)
{
    for (int slot = batch->draws.turn - 1; slot >= 0; slot--) {
        FlSampleState state = batch->samples[slot].state;
        if (state != FL_SAMPLE_DONE && state != FL_SAMPLE_FAILED && state != FL_SAMPLE_DROPPED)
            return false;
    }
    return !is_at_turn(batch, FL_SAMPLE_RUNNING) && !is_at_turn(batch, FL_SAMPLE_PAUSED);
}

static void go_back(FlBatch *batch)
{
    FlDraws *draws = &batch->draws;
    fl_draws_restore(&batch->samples[draws->stale_from].drawn, draws->after->twisters);
    /* The sample at the turn has drawn too, if its draw failed. */
    int end = draws->turn + is_at_turn(batch, FL_SAMPLE_FAILED);
    for (int slot = draws->stale_from; slot < end; slot++) {
        if (batch->samples[slot].drawn.has_drawn)
            fl_batch_set_state(batch, slot, FL_SAMPLE_UNDRAWN);
        batch->samples[slot].drawn.has_drawn = false;
    }
    draws->turn = draws->stale_from;
    draws->stale_from = batch->sample_count;
}

bool fl_draws_catch_up(FlBatch *batch)
{
    FlDraws *draws = &batch->draws;
    bool begins = !draws->has_begun && draws->before->is_final;
    if (begins) {
        memcpy(draws->after->twisters, draws->before->twisters, sizeof draws->after->twisters);
        draws->has_begun = true;
    }
    bool goes_back = is_stale(batch) && is_at_rest(batch);
    if (goes_back)
        go_back(batch);
    int from = draws->turn;
    while (is_at_turn(batch, FL_SAMPLE_DROPPED) ||
           (draws->skips && is_at_turn(batch, FL_SAMPLE_FAILED)))
        draws->turn++;
    return begins || goes_back || draws->turn > from;
}

int fl_draws_due(const FlBatch *batch, int at_most)
{
    const FlDraws *draws = &batch->draws;
    if (!is_at_turn(batch, FL_SAMPLE_UNDRAWN) || is_stale(batch))
        return 0;
    int end = fl_min(draws->turn + (draws->pauses ? 1 : at_most), batch->sample_count);
    int slot = draws->turn;
    while (slot < end && batch->samples[slot].state == FL_SAMPLE_UNDRAWN)
        slot++;
    return slot - draws->turn;
}

bool fl_draws_need_read(const FlBatch *batch)
{
    return is_at_turn(batch, FL_SAMPLE_UNSIZED);
}

bool fl_draws_are_over(const FlBatch *batch)
{
    const FlDraws *draws = &batch->draws;
    return draws->has_begun && draws->turn == batch->sample_count && !is_stale(batch);
}

bool fl_draws_wait_for_consumer(const FlBatch *batch)
{
    if (batch->in_state[FL_SAMPLE_PAUSED] > 0)
        return true;
    if (batch->in_state[FL_SAMPLE_FAILED] == 0 || is_stale(batch))
        return false;
    bool has_stopped =
        batch->draws.skips ? fl_draws_are_over(batch) : is_at_turn(batch, FL_SAMPLE_FAILED);
    return has_stopped && is_at_rest(batch);
}
