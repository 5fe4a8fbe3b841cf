#include "codec/orientation.h"

#include <string.h>

#include "base/transpose.h"

FlOrientation fl_orientation_of_tag(int tag)
{
    return (FlOrientation){.flip_x = tag == 2 || tag == 3 || tag == 7 || tag == 8,
                           .flip_y = tag == 3 || tag == 4 || tag == 6 || tag == 7,
                           .transposed = tag >= 5 && tag <= 8};
}

FlRect fl_stored_region(FlOrientation orientation, FlRect upright, int width, int height)
{
    FlRect stored = upright;
    if (orientation.transposed)
        stored = (FlRect){upright.y, upright.x, upright.height, upright.width};
    if (orientation.flip_x)
        stored.x = width - stored.x - stored.width;
    if (orientation.flip_y)
        stored.y = height - stored.y - stored.height;
    return stored;
}

static void reverse(uint8_t *row, int width)
{
    uint8_t *left = row, *right = row + width;
    for (; right - left >= 16; left += 8, right -= 8) {
        uint64_t first, last;
        memcpy(&first, left, 8);
        memcpy(&last, right - 8, 8);
        first = __builtin_bswap64(first);
        last = __builtin_bswap64(last);
        memcpy(left, &last, 8);
        memcpy(right - 8, &first, 8);
    }
    for (right--; left < right; left++, right--) {
        uint8_t first = *left;
        *left = *right;
        *right = first;
    }
}

bool fl_turn_upright(FlOrientation orientation, FlImage *image, FlArena *arena)
{
    if (orientation.flip_y)
        fl_image_turn_over(image);
    if (orientation.transposed) {
        if (!fl_transpose(image, arena))
            return false;
        if (orientation.flip_x)
            fl_image_turn_over(image);
    } else if (orientation.flip_x) {
        for (int c = 0; c < image->channels; c++)
            for (int y = 0; y < image->height; y++)
                reverse(fl_image_row(image, c, y), image->width);
    }
    return true;
}
