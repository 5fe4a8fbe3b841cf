/* Gathering into buffers of the exact size, so that a sanitizer sees any byte too many. */
#include <errno.h>
#include <unistd.h>

#include "engine/gather.h"
#include "support/check.h"

enum { ROWS = 40, ACROSS = 3, CHOSEN = 12, WIDTH = 5, FILL = 0xabcd };

static uint16_t value_at(int64_t row, int column)
{
    return (uint16_t)(row * 259 + column);
}

static void check_rows(const FlRows *rows)
{
    int64_t indices[CHOSEN], slots[CHOSEN], lengths[CHOSEN];
    for (int i = 0; i < CHOSEN; i++) {
        lengths[i] = i % (WIDTH + 1);
        indices[i] = i == WIDTH ? ROWS - WIDTH : i * 7 % (ROWS - WIDTH);
        slots[i] = CHOSEN - 1 - i;
    }
    FlChoice choice = {indices, slots, CHOSEN, CHOSEN};
    uint16_t batch[CHOSEN][ACROSS], padded[CHOSEN][WIDTH][ACROSS], fill = FILL;
    uint8_t mask[CHOSEN][WIDTH];
    FlPadding padding = {lengths, WIDTH, (const uint8_t *)&fill, sizeof fill, (uint8_t *)mask};
    CHECK_EQUAL(fl_gather(rows, choice, (uint8_t *)batch), FL_GATHER_OK);
    CHECK_EQUAL(fl_gather_padded(rows, choice, &padding, (uint8_t *)padded), FL_GATHER_OK);
    for (int i = 0; i < CHOSEN; i++) {
        for (int x = 0; x < ACROSS; x++) {
            CHECK_EQUAL(batch[slots[i]][x], value_at(indices[i], x));
            for (int t = 0; t < WIDTH; t++) {
                bool is_real = t < lengths[i];
                CHECK_EQUAL(mask[slots[i]][t], is_real);
                CHECK_EQUAL(padded[slots[i]][t][x], is_real ? value_at(indices[i] + t, x) : FILL);
            }
        }
    }

    indices[WIDTH]++;
    CHECK_EQUAL(fl_gather_padded(rows, choice, &padding, (uint8_t *)padded),
                FL_GATHER_OUT_OF_RANGE);
    const int64_t wrong[] = {ROWS, -ROWS - 1, INT64_MAX, INT64_MIN};
    for (int i = 0; i < 4; i++) {
        indices[CHOSEN - 1] = wrong[i];
        CHECK_EQUAL(fl_gather(rows, choice, (uint8_t *)batch), FL_GATHER_OUT_OF_RANGE);
    }
    slots[0] = CHOSEN;
    choice.count = 1;
    CHECK_EQUAL(fl_gather(rows, choice, (uint8_t *)batch), FL_GATHER_OUT_OF_RANGE);
}

int main(void)
{
    uint16_t plain[ROWS][ACROSS], awkward[ACROSS][ROWS];
    for (int row = 0; row < ROWS; row++) {
        for (int x = 0; x < ACROSS; x++) {
            plain[row][x] = value_at(row, x);
            awkward[x][ROWS - 1 - row] = __builtin_bswap16(plain[row][x]);
        }
    }
    size_t size = sizeof plain[0];
    FlRows rows = {.data = (const uint8_t *)plain, .count = ROWS, .size = size, .run_size = size};
    rows.stride = (ptrdiff_t)size;
    check_rows(&rows);
    check_rows(&(FlRows){.data = (const uint8_t *)&awkward[0][ROWS - 1],
                         .count = ROWS,
                         .stride = -2,
                         .size = size,
                         .swap_size = 2,
                         .run_size = 2,
                         .axis_count = 1,
                         .axes = {{ACROSS, sizeof awkward[0]}}});

    FILE *file = tmpfile();
    CHECK(file && fputc('.', file) != EOF && fwrite(plain, sizeof plain, 1, file) == 1);
    CHECK(fflush(file) == 0);
    rows.data = NULL;
    rows.file = fileno(file);
    rows.file_offset = 1;
    check_rows(&rows);
    CHECK(ftruncate(rows.file, sizeof plain) == 0);
    FlChoice last = {(int64_t[]){-1}, NULL, 1, 1};
    CHECK_EQUAL(fl_gather(&rows, last, (uint8_t *)plain), FL_GATHER_UNREADABLE);
    CHECK_EQUAL(errno, 0);
    fclose(file);
    return 0;
}
