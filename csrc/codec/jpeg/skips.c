#include "codec/jpeg/skips.h"

#include "base/numeric.h"

enum {
    AC_BITS = 11, /* A table is indexed by this many bits. */
    DC_BITS = 9,
    SINGLE_BITS = 9,
    MAX_LENGTH = 15, /* After three skips, a window still has the bits to index a fourth. */
    /* Several symbols together advance no further. Nearer than that to position 64, where a block
     * ends without a symbol for it, they are taken singly. */
    MAX_ADVANCE = 6,
    END_OF_BLOCK = 128, /* That symbol advances by this and one more. */
    MAX_VALUE_BITS = 8,
    MAX_SQUARES = FL_JPEG_HUGE_SQUARES / FL_JPEG_SKIPS_PER_ROUND, /* Such a value stays below it. */
};

static FlJpegSkip make_skip(int length, int advance)
{
    return length | (FlJpegSkip)advance << FL_JPEG_SKIP_PLACE_SHIFT;
}

static int advance_of(int run)
{
    return 1 + (run == FL_JPEG_END_OF_BLOCK ? END_OF_BLOCK : run);
}

static FL_ALWAYS_INLINE FlJpegSkip join(FlJpegSkip first, FlJpegSkip rest)
{
    FlJpegSkip both = first + rest;
    bool fits = (both % 64 <= MAX_LENGTH) &
                ((both >> FL_JPEG_SKIP_SQUARES_SHIFT) % FL_JPEG_HUGE_SQUARES < MAX_SQUARES) &
                ((both >> FL_JPEG_SKIP_PLACE_SHIFT) % END_OF_BLOCK <= MAX_ADVANCE);
    return fits ? both : first;
}

/* Returns the largest square of a value whose first `known` bits are `top`. */
static FL_ALWAYS_INLINE int largest_square(int top, int known, int value_bits)
{
    int complement = (1 << known) - 1 - top;
    int magnitude = ((fl_max(top, complement) + 1) << (value_bits - known)) - 1;
    return magnitude * magnitude;
}

/* Fills a table that is indexed by `bits` bits. `narrower` has those for what follows the first
 * symbol: the one for n bits starts at entry 2^n. If it is NULL, symbols are taken singly. */
static void fill_table(FlJpegSkip *restrict entry, int bits, const FlJpegCodes *codes,
                       const FlJpegSkip *restrict narrower)
{
    const FlJpegSkip *end = entry + (1 << bits);
    const uint8_t *byte = codes->table + 16;
    for (int length = 1; length <= bits; length++) {
        int spare = bits - length, span = 1 << spare;
        for (int i = 0; i < codes->table[length - 1]; i++, entry += span) {
            int run, value_bits;
            if (!fl_jpeg_split_symbol(*byte++, codes->is_ac, &run, &value_bits) ||
                length + value_bits > MAX_LENGTH || (codes->is_ac && value_bits > MAX_VALUE_BITS)) {
                memset(entry, 0, span * sizeof *entry);
                continue;
            }
            FlJpegSkip skip = make_skip(length + value_bits, advance_of(run));
            int known = fl_min(value_bits, spare), left = spare - known;
            int unit = codes->is_ac << FL_JPEG_SKIP_SQUARES_SHIFT;
            if (!narrower || left < 2 || run >= MAX_ADVANCE) {
                for (int j = 0; j < span; j++)
                    entry[j] = skip + unit * largest_square(j >> left, known, value_bits);
                continue;
            }
            for (int top = 0, part = 1 << left; top < 1 << known; top++) {
                FlJpegSkip first = skip + unit * largest_square(top, known, value_bits);
                for (int j = 0; j < part; j++)
                    entry[top * part + j] = join(first, narrower[part + j]);
            }
        }
    }
    memset(entry, 0, (end - entry) * sizeof *entry);
}

typedef struct ComponentTables {
    FlJpegSkip ac[2 << AC_BITS]; /* It holds the narrower tables too. */
    FlJpegSkip dc[1 << DC_BITS], single[1 << SINGLE_BITS];
} ComponentTables;

static void fill_tables(ComponentTables *made, const FlJpegCodes *dc, const FlJpegCodes *ac)
{
    /* A symbol that others can follow has a code and a value, of at least a bit each. */
    for (int bits = 2; bits <= AC_BITS - 2; bits++)
        fill_table(made->ac + (1 << bits), bits, ac, made->ac);
    fill_table(made->ac + (1 << AC_BITS), AC_BITS, ac, made->ac);
    fill_table(made->dc, DC_BITS, dc, made->ac);
    fill_table(made->single, SINGLE_BITS, ac, NULL);
}

static void set_table(FlJpegSkips *skips, int place, int end, const FlJpegSkip *table, int bits)
{
    memset(skips->shift + place, 64 - bits, end - place);
    while (place < end)
        skips->table[place++] = table;
}

/* A run past the end of the block leaves it stuck there, for the search to find. */
static void map_block(FlJpegSkips *skips, int block, const ComponentTables *tables)
{
    enum { SINGLY_FROM = 65 - MAX_ADVANCE, OVERRUNS = 16 };
    static const FlJpegSkip nothing[2];
    const FlJpegHeader *header = skips->header;
    int first = block * FL_JPEG_PLACES_PER_BLOCK, ended = first + END_OF_BLOCK;
    set_table(skips, first, first + 1, tables->dc, DC_BITS);
    set_table(skips, first + 1, first + SINGLY_FROM, tables->ac + (1 << AC_BITS), AC_BITS);
    set_table(skips, first + SINGLY_FROM, first + 64, tables->single, SINGLE_BITS);
    set_table(skips, first + 64, first + 64 + OVERRUNS, nothing, 1);
    set_table(skips, ended, ended + 65, nothing, 1);

    const uint16_t *quantiser = header->component[fl_jpeg_block_component(header, block)].quantiser;
    int following = (block + 1) % header->mcu_blocks * FL_JPEG_PLACES_PER_BLOCK, largest = 0;
    for (int k = 1; k < 64 + OVERRUNS; k++) {
        if (k > 1 && k <= 64)
            largest = fl_max(largest, quantiser[k - 1]);
        skips->ceiling[first + k] = skips->ceiling[ended + k + 1] = (uint32_t)largest * largest;
        skips->ends_block[first + k] = k == 64;
        skips->next[first + k] = (uint16_t)(k == 64 ? following : first + k);
        skips->ends_block[ended + k] = 1;
        skips->next[ended + k] = (uint16_t)following;
    }
}

const FlJpegSkips *fl_jpeg_skips_new(const FlJpegHeader *header, const FlJpegTables *tables,
                                     FlArena *arena)
{
    FlJpegSkips *skips = fl_arena_alloc(arena, sizeof *skips);
    if (!skips)
        return NULL;
    skips->header = header;
    skips->tables = tables;
    ComponentTables *made = NULL;
    for (int block = 0, before = 0; block < header->mcu_blocks; block++) {
        int c = fl_jpeg_block_component(header, block);
        if (!made || tables->dc[c] != tables->dc[before] || tables->ac[c] != tables->ac[before]) {
            made = fl_arena_alloc(arena, sizeof *made);
            if (!made)
                return NULL;
            fill_tables(made, &tables->codes[tables->dc[c]], &tables->codes[tables->ac[c]]);
        }
        map_block(skips, block, made);
        before = c;
    }
    return skips;
}

FlJpegSkip fl_jpeg_search_skip(const FlJpegSkips *skips, const uint8_t *bytes,
                               FlJpegSkipper *skipper)
{
    int k = (int)(skipper->place % FL_JPEG_PLACES_PER_BLOCK);
    int c = fl_jpeg_block_component(skips->header, (int)skipper->place / FL_JPEG_PLACES_PER_BLOCK);
    const FlJpegTables *tables = skips->tables;
    uint64_t window = fl_jpeg_window(bytes, fl_jpeg_position(skipper->progress));
    FlJpegSymbol symbol =
        k < 64 ? fl_jpeg_search_symbol(&tables->codes[(k ? tables->ac : tables->dc)[c]], window)
               : 0;
    if (!symbol) { /* Ending the block here gives a lane that is out of step a fresh chance. */
        skipper->progress += ((uint64_t)FL_JPEG_HUGE_SQUARES << 32) + (k < 64);
        return make_skip(0, END_OF_BLOCK + 64 - k);
    }
    int advance = advance_of((int)fl_jpeg_symbol_run(symbol));
    int value = k ? fl_jpeg_symbol_value(symbol, window) : 0;
    uint64_t squares = (uint64_t)(value * value) * skips->ceiling[skipper->place + advance];
    skipper->progress +=
        fl_jpeg_symbol_length(symbol) + (fl_min_u64(squares, FL_JPEG_HUGE_SQUARES) << 32);
    return make_skip(0, advance);
}
