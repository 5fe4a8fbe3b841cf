#include "io/shard/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

typedef struct Item {
    uint32_t start, size, hash, note;
} Item;

static Item *item_of(const FlNames *names, uint32_t number)
{
    return (Item *)names->items.data + number;
}

const char *fl_names_text(const FlNames *names, uint32_t number, size_t *size)
{
    const Item *item = item_of(names, number);
    *size = item->size;
    return (const char *)names->text.data + item->start;
}

uint32_t *fl_names_note(FlNames *names, uint32_t number)
{
    return &item_of(names, number)->note;
}

/* Returns the name's cell, or the empty one where it belongs. */
static uint32_t *cell_of(const FlNames *names, const void *text, size_t size, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        uint32_t *cell = &names->table[i & (names->table_size - 1)];
        if (!*cell)
            return cell;
        const Item *item = item_of(names, *cell - 1);
        if (item->hash == hash && item->size == size &&
            memcmp(names->text.data + item->start, text, size) == 0)
            return cell;
    }
}

static bool grow_table(FlNames *names)
{
    size_t size = names->table_size ? 4 * names->table_size : 64;
    uint32_t *table = calloc(size, sizeof *table);
    if (!table)
        return false;
    free(names->table);
    names->table = table;
    names->table_size = size;
    for (uint32_t number = 0; number < names->count; number++) {
        const Item *item = item_of(names, number);
        *cell_of(names, names->text.data + item->start, item->size, item->hash) = number + 1;
    }
    return true;
}

uint32_t fl_names_find(const FlNames *names, const void *text, size_t size)
{
    if (!names->table)
        return FL_NO_NAME;
    uint32_t found = *cell_of(names, text, size, (uint32_t)fl_hash(text, size, 0).low);
    return found ? found - 1 : FL_NO_NAME;
}

uint32_t fl_names_add(FlNames *names, const void *text, size_t size)
{
    if (names->count >= names->table_size / 2 && !grow_table(names))
        return FL_NO_NAME;
    Item item = {names->text.size, (uint32_t)size, (uint32_t)fl_hash(text, size, 0).low,
                 FL_NO_NAME};
    uint32_t *cell = cell_of(names, text, size, item.hash);
    if (!*cell) {
        if (!fl_buffer_add(&names->text, text, size) ||
            !fl_buffer_add(&names->items, &item, sizeof item))
            return FL_NO_NAME;
        *cell = ++names->count;
    }
    return *cell - 1;
}

void fl_names_free(FlNames *names)
{
    free(names->text.data);
    free(names->items.data);
    free(names->table);
}
