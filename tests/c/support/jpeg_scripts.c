#include "support/jpeg_scripts.h"

#include "base/numeric.h"
#include "support/check.h"

enum { Y = 1, CB = 2, CR = 4, ALL = 7, MAX_SCANS = 64 };

/* Some bits of a band, from `top_bit` down. A band's first scan gives all bits above that too. */
typedef struct Band {
    int components; /* a set; for AC, each gets scans of its own */
    int first, last, top_bit;
    bool refines;
} Band;

/* Each list ends with no components. */
static const Band mozjpeg[] = {{Y, 0, 0, 0, false},        {CB | CR, 0, 0, 0, false},
                               {Y, 1, 8, 1, false},        {Y, 9, 63, 1, false},
                               {Y, 1, 63, 0, true},        {CB | CR, 1, 2, 0, false},
                               {CB | CR, 3, 63, 0, false}, {0}};
static const Band jpegli[] = {
    {Y, 0, 0, 0, false},    {CB, 0, 0, 0, false},  {CR, 0, 0, 0, false},  {ALL, 1, 2, 0, false},
    {ALL, 3, 63, 2, false}, {ALL, 3, 63, 1, true}, {ALL, 3, 63, 0, true}, {0}};
static const Band photoshop[] = {{ALL, 0, 0, 0, false},
                                 {CB | CR, 1, 5, 0, false},
                                 {Y, 1, 5, 0, false},
                                 {ALL, 6, 63, 0, false},
                                 {0}};

typedef struct Script {
    jpeg_scan_info *scans;
    int count, components;
} Script;

static void add_band(Script *script, Band band)
{
    jpeg_scan_info *scan = NULL;
    for (int c = 0; c < script->components; c++) {
        if (!(band.components >> c & 1))
            continue;
        if (!scan || band.first > 0) {
            CHECK(script->count < MAX_SCANS);
            scan = &script->scans[script->count++];
            *scan = (jpeg_scan_info){.Ss = band.first,
                                     .Se = band.last,
                                     .Ah = band.refines ? band.top_bit + 1 : 0,
                                     .Al = band.top_bit};
        }
        scan->component_index[scan->comps_in_scan++] = c;
    }
}

/* Cuts each component into bands, and gives their bits in any order that is allowed. */
static void add_random_bands(Script *script, Random *random)
{
    Band bands[16];
    int count = 0, together = random_int(random, 1, ALL);
    for (int i = 0; i < 2; i++, together ^= ALL) {
        bands[count] = (Band){together, 0, 0, random_size(random, 4) - 1, false};
        add_band(script, bands[count]);
        bands[count].refines = true;
        count += bands[count].top_bit-- > 0;
    }
    for (int c = 0; c < script->components; c++) {
        for (int first = 1, cuts = random_int(random, 0, 3); first < 64; cuts--) {
            int last = cuts ? first - 1 + random_size(random, 64 - first) : 63;
            bands[count++] = (Band){1 << c, first, last, random_int(random, 0, 3), false};
            first = last + 1;
        }
    }
    while (count > 0) {
        Band *band = &bands[random_int(random, 0, count - 1)];
        add_band(script, *band);
        band->refines = true;
        if (band->top_bit-- == 0)
            *band = bands[--count];
    }
}

void set_jpeg_script(j_compress_ptr encoder, JpegScript kind, Random *random, FlArena *arena)
{
    static const Band *const known[JPEG_SCRIPTS] = {[JPEG_MOZJPEG_SCRIPT] = mozjpeg,
                                                    [JPEG_JPEGLI_SCRIPT] = jpegli,
                                                    [JPEG_PHOTOSHOP_SCRIPT] = photoshop};
    if (kind == JPEG_LIBJPEG_SCRIPT) {
        jpeg_simple_progression(encoder);
        return;
    }
    Script script = {fl_arena_alloc(arena, MAX_SCANS * sizeof(jpeg_scan_info)), 0,
                     encoder->num_components};
    CHECK(script.scans);
    if (kind == JPEG_RANDOM_SCRIPT)
        add_random_bands(&script, random);
    for (const Band *band = known[kind]; band && band->components; band++)
        add_band(&script, *band);
    encoder->scan_info = script.scans;
    encoder->num_scans = script.count;
}
