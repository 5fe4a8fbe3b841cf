/* A run of adjacent members with one key is a sample, as in the webdataset library. But a tar of a
 * folder has its files in any order, so a run joins the last sample of its key, unless they share a
 * field: then the key was used twice. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "io/shard/scan.h"

#define NONE FL_NO_NAME

typedef struct Member {
    uint32_t field, item; /* The member's item starts at `item` in `items`. */
    uint32_t next;        /* This is the next member of its sample. */
} Member;

typedef struct Sample {
    uint64_t start;
    uint32_t key, first, last;
} Sample;

/* A key's note is its last sample. A field's note is the first member of the last run with it. */
typedef struct Grouping {
    FlScan *scan;
    FlNames keys;
    FlBuffer items, members, samples;
    Sample run; /* Its key is NONE before the first run. */
} Grouping;

static Member *member_at(const Grouping *grouping, uint32_t number)
{
    return (Member *)grouping->members.data + number;
}

static Sample *sample_at(const Grouping *grouping, uint32_t number)
{
    return (Sample *)grouping->samples.data + number;
}

static FlItem item_at(const Grouping *grouping, uint32_t member)
{
    const uint8_t *at = grouping->items.data + member_at(grouping, member)->item;
    FlItem item;
    fl_item_read(&at, grouping->items.data + grouping->items.size, &item);
    return item;
}

static bool run_has(Grouping *grouping, uint32_t field)
{
    return *fl_names_note(&grouping->scan->fields, field) == grouping->run.first;
}

static bool run_fits(Grouping *grouping, const Sample *sample)
{
    for (uint32_t i = sample->first; i != NONE; i = member_at(grouping, i)->next)
        if (run_has(grouping, member_at(grouping, i)->field))
            return false;
    return true;
}

static bool end_run(Grouping *grouping)
{
    const Sample *run = &grouping->run;
    if (run->key == NONE)
        return true;
    uint32_t *last_of_key = fl_names_note(&grouping->keys, run->key);
    if (*last_of_key != NONE && run_fits(grouping, sample_at(grouping, *last_of_key))) {
        Sample *sample = sample_at(grouping, *last_of_key);
        member_at(grouping, sample->last)->next = run->first;
        sample->last = run->last;
        return true;
    }
    *last_of_key = grouping->samples.size / sizeof(Sample);
    return fl_buffer_add(&grouping->samples, run, sizeof *run);
}

static uint32_t find_field(const Grouping *grouping, const Sample *sample, uint32_t field)
{
    uint32_t i = sample->first;
    while (i != NONE && member_at(grouping, i)->field != field)
        i = member_at(grouping, i)->next;
    return i;
}

/* Returns the earlier member that a hard link stands for, or NONE. */
static uint32_t find_target(Grouping *grouping, FlTarName *target)
{
    size_t key_size = fl_tar_split(target);
    uint32_t key = key_size ? fl_names_find(&grouping->keys, target->text, key_size) : NONE;
    if (key == NONE)
        return NONE;
    uint32_t field = fl_names_find(&grouping->scan->fields, target->text + key_size + 1,
                                   target->size - key_size - 1);
    uint32_t found = key == grouping->run.key ? find_field(grouping, &grouping->run, field) : NONE;
    uint32_t sample = *fl_names_note(&grouping->keys, key);
    return found == NONE && sample != NONE
               ? find_field(grouping, sample_at(grouping, sample), field)
               : found;
}

/* A linked value that is kept is copied to `kept`, since `items` may move as it grows. */
static FlItem item_of(Grouping *grouping, FlInput *input, FlTarMember *member, uint8_t *kept)
{
    if (member->kind == FL_TAR_FILE)
        return fl_item_of_bytes(input, member->data);
    uint32_t target =
        member->kind == FL_TAR_HARD_LINK ? find_target(grouping, &member->target) : NONE;
    if (target == NONE)
        return (FlItem){.kind = FL_ITEM_OTHER};
    FlItem item = item_at(grouping, target);
    if (item.kept)
        item.kept = memcpy(kept, item.kept, item.span.size);
    return item;
}

static bool add_member(Grouping *grouping, FlInput *input, FlTarMember *member, size_t key_size)
{
    uint8_t kept[FL_INDEX_MAX_KEPT];
    FlItem item = item_of(grouping, input, member, kept);
    const FlTarName *name = &member->name;
    FlNames *fields = &grouping->scan->fields;
    uint32_t key = fl_names_add(&grouping->keys, name->text, key_size);
    uint32_t field = fl_names_add(fields, name->text + key_size + 1, name->size - key_size - 1);
    uint32_t number = grouping->members.size / sizeof(Member);
    Member added = {field, grouping->items.size, NONE};
    if (key == NONE || field == NONE || !fl_buffer_add(&grouping->members, &added, sizeof added))
        return false;

    if (key == grouping->run.key) {
        member_at(grouping, grouping->run.last)->next = number;
        grouping->run.last = number;
    } else if (end_run(grouping)) {
        grouping->run = (Sample){member->start, key, number, number};
    } else {
        return false;
    }
    if (run_has(grouping, field))
        item = (FlItem){.kind = FL_ITEM_REPEATED};
    *fl_names_note(fields, field) = grouping->run.first;
    item.name = field;
    return fl_item_write(&grouping->items, &item);
}

static bool write_sample(const Grouping *grouping, const Sample *sample)
{
    FlIndexWriter *writer = &grouping->scan->index;
    size_t key_size;
    const char *key = fl_names_text(&grouping->keys, sample->key, &key_size);
    fl_entry_begin(writer, (FlExtent){sample->start, 0}, key, key_size);
    for (uint32_t i = sample->first; i != NONE; i = member_at(grouping, i)->next) {
        FlItem item = item_at(grouping, i);
        fl_item_write(&writer->entries, &item);
    }
    return fl_entry_end(writer);
}

static int group(Grouping *grouping, FlInput *input, FlScanControl *control)
{
    FlScan *scan = grouping->scan;
    FlTarMember member;
    FlParse result;
    for (uint64_t offset = 0; (result = fl_tar_read(input, offset, &member)) == FL_PARSED;
         offset = member.end) {
        if (!fl_scan_advance(control, member.end - offset))
            return ECANCELED;
        size_t key_size = fl_tar_key_size(&member);
        if (key_size && !add_member(grouping, input, &member, key_size))
            return ENOMEM;
        scan->symbolic_links += member.kind == FL_TAR_SYMBOLIC_LINK && fl_tar_split(&member.name);
    }
    fl_damage_note(&scan->damage, input, result, member.start);
    scan->damage.member = member.name;

    /* The sample that the damage cuts through is dropped, and the damage is reported in its
     * place. */
    size_t key_size = fl_tar_key_size(&member);
    bool run_is_cut =
        key_size && fl_names_find(&grouping->keys, member.name.text, key_size) == grouping->run.key;
    if (!run_is_cut && !end_run(grouping))
        return ENOMEM;
    for (uint32_t i = 0; i < grouping->samples.size / sizeof(Sample); i++)
        if (!write_sample(grouping, sample_at(grouping, i)))
            return ENOMEM;
    return input->error;
}

int fl_scan_tar(FlInput *input, FlScanControl *control, FlScan *scan)
{
    Grouping grouping = {.scan = scan, .run.key = NONE};
    int error = group(&grouping, input, control);
    fl_names_free(&grouping.keys);
    free(grouping.items.data);
    free(grouping.members.data);
    free(grouping.samples.data);
    return error;
}
