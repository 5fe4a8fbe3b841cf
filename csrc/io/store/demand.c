#include "io/store/demand.h"

#include "base/numeric.h"

enum {
    MISSES_PER_HIT = 32, /* A hit saves about as much time as so many look-ups cost. */
    /* The store becomes useless at this debt, and useful again only at none. So the odd duplicate
     * in a stream changes nothing. */
    MAX_DEBT = 1024,
    SAMPLED_ONE_IN = 64,
    SAMPLED_BYTES = 64,
};

static bool is_resting(const FlDemand *demand)
{
    return demand->useless_since && demand->is_full;
}

void fl_demand_reset(FlDemand *demand)
{
    demand->debt = 0;
    demand->useless_since = 0;
    demand->is_full = false;
}

/* A key that misses twice would have hit if its value had been given room. */
static bool has_missed_before(FlDemand *demand, FlHash key)
{
    uint32_t part = (uint32_t)key.low;
    return atomic_exchange(&demand->missed[key.high % FL_DEMAND_REMEMBERED], part) == part;
}

void fl_demand_note_get(FlDemand *demand, FlHash key, bool is_hit)
{
    bool pays = is_hit || (is_resting(demand) && has_missed_before(demand, key));
    int before = demand->debt, debt = fl_clamp(before + (pays ? -MISSES_PER_HIT : 1), 0, MAX_DEBT);
    if (debt != before)
        demand->debt = debt;
    /* The time is checked even if the debt stays, since a race may have left the two at odds. */
    if (debt == 0 && demand->useless_since)
        demand->useless_since = 0;
    else if (debt == MAX_DEBT && !demand->useless_since)
        demand->useless_since = time(NULL) - 1; /* File times lag. */
}

void fl_demand_note_put(FlDemand *demand, bool is_kept)
{
    demand->is_full = !is_kept;
}

bool fl_demand_wants(const FlDemand *demand, const uint8_t *file, size_t size)
{
    if (!is_resting(demand))
        return true;
    size_t start = size / 2;
    return fl_hash(file + start, fl_min_u64(size - start, SAMPLED_BYTES), size).low %
               SAMPLED_ONE_IN ==
           0;
}
