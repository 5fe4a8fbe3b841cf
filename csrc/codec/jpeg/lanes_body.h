/* The portable lanes are compiled once for each instruction level. Every symbol takes the same
 * steps, so the only branches that depend on the data are for long codes and the ends of pieces. */
#ifndef FL_CODEC_JPEG_LANES_BODY_H
#define FL_CODEC_JPEG_LANES_BODY_H

#include "codec/jpeg/block.h"
#include "codec/jpeg/lanes.h"

enum {
    LANES = 4,
    SYMBOLS_PER_LOAD = 3,
    PLACES_PER_BLOCK = 128, /* An end of block lands in the upper half. */
    PLACES = FL_JPEG_MAX_MCU_BLOCKS * PLACES_PER_BLOCK,
};

/* These tables are indexed by the place in an MCU at which a symbol's run of zeros has ended. */
typedef struct Places {
    uint32_t slot[PLACES];   /* The symbol's coefficient goes here. */
    uint32_t next[PLACES];   /* The next run counts from this place. */
    uint32_t lookup[PLACES]; /* The next symbol's table starts at this entry. */
    size_t step[PLACES];     /* It counts the bytes to the next symbol's block. */
} Places;

typedef struct Lanes {
    Places places;
    const FlJpegSymbol *lookup;
    const FlJpegLaneWork *work;
    const uint8_t *bytes;
    size_t last_position;
    int pieces_taken;
    size_t position[LANES]; /* Each window was loaded at this position. */
    const char *end[LANES];
} Lanes;

/* This is the part of a lane that should stay in registers. */
typedef struct Lane {
    uint64_t window; /* Its lowest set bit is a marker, which has moved up by the bits used. */
    uint32_t place;
    char *block;
} Lane;

static FL_ALWAYS_INLINE void map_places(Places *places, const FlJpegLaneWork *work)
{
    const FlJpegHeader *header = work->header;
    for (int block = 0; block < header->mcu_blocks; block++) {
        int first = block * PLACES_PER_BLOCK, following = (block + 1) % header->mcu_blocks;
        int ac = work->tables->ac[fl_jpeg_block_component(header, block)];
        int dc = work->tables->dc[fl_jpeg_block_component(header, following)];
        for (int k = 0; k < 63; k++) {
            places->slot[first + k] = fl_jpeg_slots[k];
            places->next[first + k] = first + k + 1;
            places->lookup[first + k] = ac * FL_JPEG_LOOKUP_SIZE;
            places->step[first + k] = 0;
        }
        for (int k = 63; k < PLACES_PER_BLOCK; k++) {
            places->slot[first + k] = fl_jpeg_slots[63];
            places->next[first + k] = following * PLACES_PER_BLOCK;
            places->lookup[first + k] = dc * FL_JPEG_LOOKUP_SIZE;
            places->step[first + k] = 64 * sizeof(int16_t);
        }
    }
}

static FL_ALWAYS_INLINE void load_window(Lanes *lanes, int i, Lane *lane)
{
    size_t position = lanes->position[i] + __builtin_ctzll(lane->window);
    if (__builtin_expect(position > lanes->last_position, 0))
        position = lanes->last_position;
    lanes->position[i] = position;
    lane->window = fl_jpeg_window(lanes->bytes, position) | 1;
}

static FL_ALWAYS_INLINE bool take_piece(Lanes *lanes, int i, Lane *lane)
{
    const FlJpegLaneWork *work = lanes->work;
    if (lanes->pieces_taken == work->piece_count)
        return false;
    const FlJpegPiece *piece = &work->pieces[lanes->pieces_taken++];
    lanes->position[i] = piece->start.position;
    lanes->end[i] = (char *)(work->blocks + (size_t)piece->end_block * 64);
    *lane = (Lane){.window = fl_jpeg_window(lanes->bytes, piece->start.position) | 1,
                   .place = work->header->mcu_blocks * PLACES_PER_BLOCK - 1,
                   .block = (char *)(work->blocks + (size_t)piece->first_block * 64)};
    return true;
}

static FL_ALWAYS_INLINE void put_symbol(const Places *places, Lane *lane, FlJpegSymbol symbol)
{
    uint32_t place = places->next[lane->place] + fl_jpeg_symbol_run(symbol);
    ((int16_t *)lane->block)[places->slot[place]] = fl_jpeg_symbol_value(symbol, lane->window);
    lane->window <<= fl_jpeg_symbol_length(symbol);
    lane->block += places->step[place];
    lane->place = place;
}

/* Returns false when the lane's piece is done. */
static FL_ALWAYS_INLINE bool decode_symbol(Lanes *lanes, int i, Lane *lane)
{
    uint32_t lookup = lanes->places.lookup[lane->place];
    FlJpegSymbol symbol =
        lanes->lookup[lookup + (uint32_t)(lane->window >> (64 - FL_JPEG_LOOKUP_BITS))];
    if (__builtin_expect(symbol != 0, 1)) {
        put_symbol(&lanes->places, lane, symbol);
    } else {
        const FlJpegCodes *codes = &lanes->work->tables->codes[lookup / FL_JPEG_LOOKUP_SIZE];
        load_window(lanes, i, lane);
        put_symbol(&lanes->places, lane, fl_jpeg_search_symbol(codes, lane->window));
        load_window(lanes, i, lane);
    }
    return __builtin_expect(lane->block != lanes->end[i], 1);
}

/* Runs all lanes until one of them finds no piece left. */
static FL_ALWAYS_INLINE void run_together(Lanes *lanes, Lane *lane)
{
    for (;;) {
#pragma GCC unroll 4
        for (int symbols = 0; symbols < SYMBOLS_PER_LOAD; symbols++) {
#pragma GCC unroll 8
            for (int i = 0; i < LANES; i++) {
                if (!decode_symbol(lanes, i, &lane[i]) && !take_piece(lanes, i, &lane[i]))
                    return;
            }
        }
#pragma GCC unroll 8
        for (int i = 0; i < LANES; i++)
            load_window(lanes, i, &lane[i]);
    }
}

static FL_ALWAYS_INLINE void run_portable_lanes(const FlJpegLaneWork *work)
{
    fl_jpeg_tables_need_lookup(work->tables);
    Lanes lanes;
    map_places(&lanes.places, work);
    lanes.lookup = (const FlJpegSymbol *)work->tables->lookup;
    lanes.work = work;
    lanes.bytes = work->stream->bytes;
    lanes.last_position = work->stream->bits;
    lanes.pieces_taken = 0;

    Lane lane[LANES] = {0};
    bool all_busy = true;
#pragma GCC unroll 8
    for (int i = 0; i < LANES; i++) {
        lanes.end[i] = NULL;
        all_busy = take_piece(&lanes, i, &lane[i]);
    }
    if (all_busy)
        run_together(&lanes, lane);
#pragma GCC unroll 8
    for (int i = 0; i < LANES; i++) {
        while (lane[i].block != lanes.end[i]) {
            load_window(&lanes, i, &lane[i]);
            decode_symbol(&lanes, i, &lane[i]);
        }
    }
}

#endif
