#include "codec/jpeg/pairs.h"

enum {
    MAX_VALUE_BITS = 8, /* With more, the squares could overflow. */
    SQUARES_MASK = (1 << FL_JPEG_STEP_PLACE_SHIFT) - (1 << FL_JPEG_STEP_SQUARES_SHIFT),
    /* A value has at least a bit of code and a bit of its own. */
    MIN_FIRST_LENGTH = 2,
    MIN_SPARE_BITS = 2,
};

/* Fills the entries of one code with its symbol alone. A value's sign must be in the index. */
static void fill_code(FlJpegPairs *pairs, int code, int length, int byte)
{
    int spare = FL_JPEG_PAIR_BITS - length, run, value_bits;
    if (!fl_jpeg_split_symbol(byte, true, &run, &value_bits) || value_bits > MAX_VALUE_BITS ||
        length + value_bits > FL_JPEG_MAX_STEP_LENGTH || (value_bits && !spare))
        return;
    FlJpegStep step =
        (FlJpegStep)fl_jpeg_advance(run) << FL_JPEG_STEP_PLACE_SHIFT | (length + value_bits);
    int start = code << spare, last = (1 << spare) - 1, mask = (1 << value_bits) - 1;
    for (int i = 0; i <= last; i++) {
        /* A negative value's bits are the complement of its magnitude. */
        bool is_negative = i <= last / 2;
        int top = is_negative ? last - i : i;
        uint16_t largest = (uint16_t)((((top + 1) << value_bits) - 1) >> spare);
        pairs->steps[start + i] = step | (uint16_t)(largest * largest)
                                             << FL_JPEG_STEP_SQUARES_SHIFT;
        pairs->values[start + i] = (uint16_t)(-(code << value_bits) - (is_negative ? mask : 0));
    }
}

static void fill_lone_symbols(FlJpegPairs *pairs, const uint8_t *table)
{
    for (int i = 0; i < FL_JPEG_PAIRS; i++)
        pairs->steps[i] = pairs->values[i] = FL_JPEG_NO_STEP;
    const uint8_t *byte = table + 16;
    for (int length = 1, code = 0; length <= FL_JPEG_PAIR_BITS; length++, code *= 2) {
        for (int i = 0; i < table[length - 1]; i++)
            fill_code(pairs, code++, length, *byte++);
    }
}

/* Holds narrower tables of lone symbols. The one that is indexed by n bits starts at entry 2^n. */
typedef struct Seconds {
    FlJpegStep steps[FL_JPEG_PAIRS];
    FlJpegPairValues values[FL_JPEG_PAIRS];
    uint16_t scales[FL_JPEG_PAIRS / 2]; /* Each is 2 to the power of a step's length. */
} Seconds;

/* A narrower table has the symbols that a wider one knows without its last bit. */
static FL_ALWAYS_INLINE void narrow(Seconds *seconds, int size, const FlJpegStep *steps,
                                    const FlJpegPairValues *values)
{
    for (int i = 0; i < size; i++) {
        int32_t even = (int32_t)steps[2 * i], odd = (int32_t)steps[2 * i + 1];
        bool agree = !(((even ^ odd) & ~SQUARES_MASK) | (values[2 * i] ^ values[2 * i + 1]));
        seconds->steps[size + i] = !agree ? FL_JPEG_NO_STEP : even > odd ? even : odd;
        seconds->values[size + i] = values[2 * i];
    }
}

static void find_seconds(Seconds *restrict seconds, const FlJpegPairs *restrict pairs)
{
    narrow(seconds, FL_JPEG_PAIRS / 2, pairs->steps, pairs->values);
#pragma GCC unroll 16
    for (int size = FL_JPEG_PAIRS / 4; size >= 1 << MIN_SPARE_BITS; size /= 2)
        narrow(seconds, size, seconds->steps + 2 * size, seconds->values + 2 * size);
    for (int i = 1 << MIN_SPARE_BITS; i < FL_JPEG_PAIRS / 2; i++)
        seconds->scales[i] = (uint16_t)(1 << seconds->steps[i] % 16);
}

/* Adds the second symbols to the entries that start with all the `bits` of a first. */
static void join(FlJpegPairs *restrict pairs, const Seconds *restrict seconds, uint16_t bits,
                 int length)
{
    int count = FL_JPEG_PAIRS >> length, start = bits * count;
    FlJpegStep first = pairs->steps[start];
    uint32_t alone = pairs->values[start], value = (bits + alone) << 24;
    for (int i = 0; i < count; i++) {
        FlJpegStep second = seconds->steps[count + i];
        uint16_t bias = (uint16_t)(seconds->values[count + i] - bits * seconds->scales[count + i]);
        uint32_t both = value | second >> FL_JPEG_STEP_PLACE_SHIFT << 16 | bias;
        bool fits =
            (second != FL_JPEG_NO_STEP) & ((int)(second % 64) <= FL_JPEG_MAX_STEP_LENGTH - length);
        pairs->steps[start + i] = fits ? first + second : first;
        pairs->values[start + i] = (FlJpegPairValues)(fits ? both : alone);
    }
}

static void add_second_symbols(FlJpegPairs *pairs)
{
    Seconds seconds;
    find_seconds(&seconds, pairs);
    for (int i = 0; i < FL_JPEG_PAIRS;) {
        FlJpegStep first = pairs->steps[i];
        int length = (int)(first % 64), spare = FL_JPEG_PAIR_BITS - length;
        bool has_room = length >= MIN_FIRST_LENGTH && spare >= MIN_SPARE_BITS &&
                        first < FL_JPEG_NO_STEP &&
                        fl_jpeg_step_squares(first) <= INT8_MAX * INT8_MAX;
        if (has_room)
            join(pairs, &seconds, (uint16_t)(i >> spare), length);
        i += 1 << (has_room ? spare : MIN_SPARE_BITS);
    }
}

void fl_jpeg_pairs_update(FlJpegPairs *pairs, const FlJpegCodes *codes, bool is_much_used)
{
    size_t size = 16;
    for (int i = 0; i < 16; i++)
        size += codes->table[i];
    bool is_same = size == pairs->source_size && memcmp(pairs->source, codes->table, size) == 0;
    if (!is_same) {
        fill_lone_symbols(pairs, codes->table);
        memcpy(pairs->source, codes->table, size);
        pairs->source_size = size;
        pairs->has_seconds = false;
    }
    if (!pairs->has_seconds && (is_same || is_much_used)) {
        add_second_symbols(pairs);
        pairs->has_seconds = true;
    }
}
