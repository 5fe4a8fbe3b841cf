#include "codec/jpeg/huffman.h"

bool fl_jpeg_codes_init(FlJpegCodes *codes, const uint8_t *table, bool is_ac)
{
    codes->table = table;
    codes->is_ac = is_ac;
    codes->band_value_bits = 0;
    codes->limit[0] = 0;
    int code = 0, place = 16;
    for (int length = 1; length <= 16; length++) {
        codes->offset[length] = place - code;
        code += table[length - 1];
        place += table[length - 1];
        if (code >= 1 << length) /* No code may be all ones. */
            return false;
        codes->limit[length] = (uint32_t)code << (16 - length);
        code *= 2;
    }
    for (int i = 16; !is_ac && i < place; i++) {
        if (table[i] > 15)
            return false;
    }
    return true;
}

/* Returns the table's number, or -1. */
static int add_table(FlJpegTables *tables, const uint8_t *table, bool is_ac)
{
    for (int i = 0; i < tables->count; i++) {
        if (tables->codes[i].table == table)
            return i;
    }
    return fl_jpeg_codes_init(&tables->codes[tables->count], table, is_ac) ? tables->count++ : -1;
}

bool fl_jpeg_tables_init(FlJpegTables *tables, const FlJpegHeader *header)
{
    tables->count = 0;
    tables->has_lookup = false;
    for (int c = 0; c < header->components; c++) {
        tables->dc[c] = add_table(tables, header->component[c].dc_table, false);
        tables->ac[c] = add_table(tables, header->component[c].ac_table, true);
        if (tables->dc[c] < 0 || tables->ac[c] < 0)
            return false;
    }
    return true;
}

static FlJpegSymbol make_symbol(const FlJpegCodes *codes, unsigned code, int length, bool positive)
{
    int byte = codes->table[(int)code + codes->offset[length]], run, value_bits;
    if (codes->band_value_bits && byte % 16 == 0 && byte != 0xf0) {
        int count_bits = byte >> 4;
        return (1 - code) << count_bits << 16 | FL_JPEG_END_OF_BLOCK << 8 | (length + count_bits);
    }
    if (!fl_jpeg_split_symbol(byte, codes->is_ac, &run, &value_bits) ||
        (codes->band_value_bits && value_bits > codes->band_value_bits))
        return 0;
    uint32_t bias = -(code << value_bits) - (positive ? 0 : (1u << value_bits) - 1);
    return bias << 16 | run << 8 | (length + value_bits);
}

FlJpegSymbol fl_jpeg_search_symbol(const FlJpegCodes *codes, uint64_t window)
{
    unsigned top = window >> 48;
    int length = 1;
    for (int i = 1; i <= 16; i++)
        length += top >= codes->limit[i];
    if (length > 16)
        return 0;
    return make_symbol(codes, top >> (16 - length), length, window << length >> 63);
}

static FlJpegSymbol *fill(FlJpegSymbol *entry, int count, FlJpegSymbol symbol)
{
    if (fl_jpeg_symbol_length(symbol) > FL_JPEG_LOOKUP_MAX_LENGTH)
        symbol = 0;
    for (int i = 0; i < count; i++)
        entry[i] = symbol;
    return entry + count;
}

void fl_jpeg_build_lookup(FlJpegSymbol *lookup, const FlJpegCodes *codes)
{
    FlJpegSymbol *entry = lookup;
    unsigned code = 0;
    /* Unrolled, each fill has a known size. */
#pragma GCC unroll 16
    for (int length = 1; length < FL_JPEG_LOOKUP_BITS; length++) {
        int half = FL_JPEG_LOOKUP_SIZE >> (length + 1);
        for (int i = 0; i < codes->table[length - 1]; i++, code++) {
            entry = fill(entry, half, make_symbol(codes, code, length, false));
            entry = fill(entry, half, make_symbol(codes, code, length, true));
        }
        code *= 2;
    }
    fill(entry, (int)(lookup + FL_JPEG_LOOKUP_SIZE - entry), 0);
}

void fl_jpeg_tables_need_lookup(FlJpegTables *tables)
{
    for (int i = 0; !tables->has_lookup && i < tables->count; i++)
        fl_jpeg_build_lookup(tables->lookup[i], &tables->codes[i]);
    tables->has_lookup = true;
}
