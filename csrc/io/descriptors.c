#include "io/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "io/file.h"

/* The slots are few enough to search one by one. A miss costs only what every file of a folder
 * costs. */
enum { MAX_SLOTS = 256, SHARE_OF_LIMIT = 8 };

typedef struct Slot {
    FlHash path;
    int file, users;
    bool is_open;
    bool is_retired; /* Its last user closes it. */
} Slot;

/* Guards what follows. Files are opened and closed outside it, as both may wait for a server. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Slot slots[MAX_SLOTS];
static int next_victim;

static void lock_slots(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_slots(void)
{
    pthread_mutex_unlock(&lock);
}

/* The threads that held leases do not exist in the child. */
static void unlock_slots_in_child(void)
{
    for (int i = 0; i < MAX_SLOTS; i++)
        slots[i].users = 0;
    unlock_slots();
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(lock_slots, unlock_slots, unlock_slots_in_child);
}

static bool lease_pooled(FlHash path, FlLease *lease)
{
    *lease = (FlLease){.slot = -1};
    lock_slots();
    for (int i = 0; i < MAX_SLOTS && lease->slot < 0; i++) {
        Slot *slot = &slots[i];
        if (fl_hash_equals(slot->path, path) && slot->is_open && !slot->is_retired) {
            slot->users++;
            *lease = (FlLease){.file = slot->file, .slot = i};
        }
    }
    unlock_slots();
    return lease->slot >= 0;
}

/* Slots are evicted in turn, since under a global shuffle no file is likelier to be read next than
 * another. */
static int add_to_pool(FlHash path, int file)
{
    int count = fl_descriptor_share(SHARE_OF_LIMIT, MAX_SLOTS), chosen = -1;
    Slot evicted = {0};
    lock_slots();
    for (int tries = 0; tries < count && chosen < 0; tries++) {
        int i = next_victim % count;
        next_victim = i + 1;
        if (slots[i].users == 0) {
            evicted = slots[i];
            slots[i] = (Slot){.path = path, .file = file, .users = 1, .is_open = true};
            chosen = i;
        }
    }
    unlock_slots();
    if (evicted.is_open)
        close(evicted.file);
    return chosen;
}

static int open_for_reading(const char *path)
{
    int file;
    /* The open does not block, since a pipe that took the file's name would hold the thread for
     * ever. */
    do
        file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    while (file < 0 && errno == EINTR);
    return file;
}

bool fl_lease_descriptor(const char *path, bool fresh, FlLease *lease)
{
    FlHash key = fl_hash(path, strlen(path), 0);
    if (!fresh && lease_pooled(key, lease))
        return true;
    int file = open_for_reading(path);
    if (file < 0 && (errno == EMFILE || errno == ENFILE)) {
        fl_close_idle_descriptors();
        file = open_for_reading(path);
    }
    if (file < 0)
        return false;
    *lease = (FlLease){.file = file, .slot = add_to_pool(key, file), .is_fresh = true};
    return true;
}

void fl_return_descriptor(const FlLease *lease, bool keep)
{
    bool closes = true;
    if (lease->slot >= 0) {
        Slot *slot = &slots[lease->slot];
        lock_slots();
        slot->is_retired |= !keep;
        closes = --slot->users == 0 && slot->is_retired;
        slot->is_open = !closes;
        unlock_slots();
    }
    if (closes) {
        int error = errno;
        close(lease->file);
        errno = error;
    }
}

void fl_close_idle_descriptors(void)
{
    int idle[MAX_SLOTS], count = 0;
    lock_slots();
    for (int i = 0; i < MAX_SLOTS; i++) {
        if (slots[i].is_open && slots[i].users == 0) {
            slots[i].is_open = false;
            idle[count++] = slots[i].file;
        }
    }
    unlock_slots();
    while (count)
        close(idle[--count]);
}
