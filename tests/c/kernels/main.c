#include <string.h>

#include "base/numeric.h"
#include "kernels/harness.h"

enum { QUICK_SHARE = 6 };

static HarnessEntry *entries; /* sorted by name */

void harness_register(HarnessEntry *entry)
{
    HarnessEntry **link = &entries;
    while (*link && strcmp((*link)->name, entry->name) < 0)
        link = &(*link)->next;
    entry->next = *link;
    *link = entry;
}

int main(int argc, char **argv)
{
    bool timing = false, quick = false;
    uint64_t seed = 1;
    const char *prefix = "";
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--time") == 0)
            timing = true;
        else if (strcmp(argv[i], "--quick") == 0)
            quick = true;
        else if (strcmp(argv[i], "--seed") == 0 && i + 1 < argc)
            seed = strtoull(argv[++i], NULL, 0);
        else
            prefix = argv[i];
    }

    int matched = 0, failed = 0;
    for (HarnessEntry *entry = entries; entry; entry = entry->next) {
        if (timing != (entry->rounds == 0) || strncmp(entry->name, prefix, strlen(prefix)) != 0)
            continue;
        matched++;
        if (quick)
            entry->rounds = fl_divide_up(entry->rounds, QUICK_SHARE);
        if (timing)
            harness_time(entry, seed);
        else
            failed += !harness_check(entry, seed);
    }
    if (!matched)
        fprintf(stderr,
                "nothing is named \"%s...\"\nusage: %s [--time | --quick] [--seed N] [NAME]\n",
                prefix, argv[0]);
    return !matched || failed;
}
