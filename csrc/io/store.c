/* Joins the parts in store/: a reader and a writer for the folder, and memory behind them. */
#include "io/store.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "io/store/demand.h"
#include "io/store/memory.h"
#include "io/store/reader.h"
#include "io/store/writer.h"

/* A miss looks for other processes' values, but not often, and less so where looking is slow. */
#define REFRESH_PAUSE_NS (FL_NS_PER_SECOND / 10)
#define LONGEST_PAUSE_NS (10 * FL_NS_PER_SECOND)
#define PAUSE_PER_LISTING_TIME 200

/* Locks are taken in this order: stores_lock, folder_lock, the reader's, the memory's. */
struct FlStore {
    atomic_int references;
    FlStore *next;               /* It is guarded by stores_lock. */
    char *folder;                /* It is absolute, or NULL. */
    pthread_mutex_t folder_lock; /* It is held to write and to refresh. */
    _Atomic int64_t next_refresh;
    _Atomic uint64_t unsaved;
    FlStoreReader reader;
    FlStoreWriter writer;
    FlMemoryStore memory;
    bool follows_demand;
    FlDemand demand;
};

static pthread_mutex_t stores_lock = PTHREAD_MUTEX_INITIALIZER;
static FlStore *stores;

static void lock_stores(void)
{
    pthread_mutex_lock(&stores_lock);
    for (FlStore *store = stores; store; store = store->next) {
        pthread_mutex_lock(&store->folder_lock);
        pthread_mutex_lock(&store->reader.lock);
        pthread_mutex_lock(&store->memory.lock);
    }
}

static void unlock_stores(void)
{
    for (FlStore *store = stores; store; store = store->next) {
        pthread_mutex_unlock(&store->memory.lock);
        pthread_mutex_unlock(&store->reader.lock);
        pthread_mutex_unlock(&store->folder_lock);
    }
    pthread_mutex_unlock(&stores_lock);
}

static void unlock_stores_in_child(void)
{
    for (FlStore *store = stores; store; store = store->next) {
        fl_store_writer_close(&store->writer);
        fl_store_reader_forked(&store->reader);
        /* The child may be a new epoch's worker: the last epoch's values are what it needs. */
        store->next_refresh = 0;
        fl_demand_reset(&store->demand);
    }
    unlock_stores();
}

static void watch_forks(void)
{
    pthread_atfork(lock_stores, unlock_stores, unlock_stores_in_child);
}

/* The path is made absolute, so that the store stays put when the process changes directory. */
static char *absolute_path(const char *path)
{
    char *directory = path[0] == '/' ? NULL : getcwd(NULL, 0), *joined;
    if (!directory)
        return strdup(path);
    int length = asprintf(&joined, "%s/%s", directory, path);
    free(directory);
    return length < 0 ? NULL : joined;
}

FlStore *fl_store_open(const FlStoreOptions *options)
{
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    pthread_once(&watching, watch_forks);

    FlStore *store = calloc(1, sizeof *store);
    char *folder = options->folder ? absolute_path(options->folder) : NULL;
    if (!store || (options->folder && !folder)) {
        free(store);
        free(folder);
        return NULL;
    }
    store->references = 1;
    store->folder = folder;
    store->reader.folder = store->writer.folder = folder;
    store->writer.cap = options->disk_bytes;
    store->writer.keeps_since = options->keeps_used ? time(NULL) - 1 : 0; /* File times lag. */
    store->writer.is_private = options->is_private;
    store->writer.reader = &store->reader;
    store->follows_demand = options->follows_demand;
    store->memory.cap = options->memory_bytes;
    pthread_mutex_init(&store->folder_lock, NULL);
    pthread_mutex_init(&store->reader.lock, NULL);
    pthread_mutex_init(&store->memory.lock, NULL);

    pthread_mutex_lock(&stores_lock);
    store->next = stores;
    stores = store;
    pthread_mutex_unlock(&stores_lock);
    return store;
}

FlStore *fl_store_retain(FlStore *store)
{
    store->references++;
    return store;
}

void fl_store_release(FlStore *store)
{
    if (!store || --store->references)
        return;
    pthread_mutex_lock(&stores_lock);
    FlStore **link = &stores;
    while (*link != store)
        link = &(*link)->next;
    *link = store->next;
    pthread_mutex_unlock(&stores_lock);

    fl_store_writer_close(&store->writer);
    fl_store_reader_free(&store->reader);
    fl_memory_store_free(&store->memory);
    pthread_mutex_destroy(&store->folder_lock);
    free(store->folder);
    free(store);
}

/* Threads that miss meanwhile wait here, rather than each make a value that is on its way. */
static void refresh(FlStore *store)
{
    pthread_mutex_lock(&store->folder_lock);
    int64_t start = fl_now_ns();
    if (start >= store->next_refresh) {
        FlSegmentList list;
        bool listed = fl_segment_list(store->folder, &list);
        int64_t pause = REFRESH_PAUSE_NS + (fl_now_ns() - start) * PAUSE_PER_LISTING_TIME;
        if (listed)
            fl_store_reader_refresh(&store->reader, &list);
        free(list.segments);
        store->next_refresh = fl_now_ns() + (pause < LONGEST_PAUSE_NS ? pause : LONGEST_PAUSE_NS);
    }
    pthread_mutex_unlock(&store->folder_lock);
}

static const void *find(FlStore *store, FlHash key, FlArena *arena, size_t *size)
{
    /* It is read first, since a refresh may end during the get. */
    int64_t next_refresh = store->next_refresh;
    const void *value =
        store->folder ? fl_store_reader_get(&store->reader, key, arena, size) : NULL;
    if (!value)
        value = fl_memory_store_get(&store->memory, key, arena, size);
    if (value || !store->folder || fl_now_ns() < next_refresh)
        return value;
    refresh(store);
    return fl_store_reader_get(&store->reader, key, arena, size);
}

bool fl_store_wants(const FlStore *store, const uint8_t *file, size_t size)
{
    return store && fl_demand_wants(&store->demand, file, size);
}

const void *fl_store_get(FlStore *store, FlHash key, FlArena *arena, size_t *size)
{
    const void *value = find(store, key, arena, size);
    if (store->follows_demand)
        fl_demand_note_get(&store->demand, key, value != NULL);
    return value;
}

bool fl_store_put(FlStore *store, FlHash key, const void *value, size_t size)
{
    if (size > FL_MAX_VALUE_BYTES) {
        store->unsaved++;
        return false;
    }
    FlStoreRecord header = fl_store_record_header(key, value, size);
    uint32_t tag = fl_store_record_tag(key);
    bool written = false, withheld = false;
    if (store->folder) {
        pthread_mutex_lock(&store->folder_lock);
        /* Values that are never asked for must not replace each other for ever. */
        if (store->follows_demand)
            store->writer.keeps_since = store->demand.useless_since;
        written = fl_store_writer_put(&store->writer, tag, &header, value);
        withheld = store->follows_demand && store->writer.keeps_idle;
        pthread_mutex_unlock(&store->folder_lock);
    }
    if (!written)
        store->unsaved++;
    bool is_kept =
        written || (!withheld && fl_memory_store_put(&store->memory, tag, &header, value));
    fl_demand_note_put(&store->demand, is_kept);
    return written;
}

bool fl_store_has_room(FlStore *store, uint64_t size)
{
    if (!store->folder || size > FL_MAX_VALUE_BYTES)
        return false;
    pthread_mutex_lock(&store->folder_lock);
    bool has_room = fl_store_writer_make_room(&store->writer, sizeof(FlStoreRecord) + size);
    pthread_mutex_unlock(&store->folder_lock);
    return has_room;
}

uint64_t fl_store_unsaved(const FlStore *store)
{
    return store->unsaved;
}

void fl_store_flush(FlStore *store)
{
    pthread_mutex_lock(&store->folder_lock);
    fl_store_writer_flush(&store->writer);
    pthread_mutex_unlock(&store->folder_lock);
}

bool fl_store_measure(const char *folder, FlStoreUsage *usage)
{
    FlSegmentList list;
    if (!fl_segment_list(folder, &list))
        return false;
    *usage = (FlStoreUsage){.bytes = list.bytes};
    for (size_t i = 0; i < list.count; i++)
        usage->values += list.segments[i].entries;
    free(list.segments);
    return true;
}

bool fl_store_clear(const char *folder)
{
    FlSegmentList list;
    if (!fl_segment_list(folder, &list))
        return false;
    int error = 0;
    for (size_t i = 0; i < list.count; i++) {
        if (!fl_segment_remove(folder, list.segments[i].id))
            error = errno;
    }
    free(list.segments);
    errno = error;
    return !error;
}
