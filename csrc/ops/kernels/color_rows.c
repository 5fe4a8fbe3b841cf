#include "ops/kernels/color_rows.h"

#include "base/numeric.h"

static void grey(const uint8_t *const rgb[3], int count, FlColorMath math, uint8_t *out)
{
    const uint8_t *r = rgb[0], *g = rgb[1], *b = rgb[2];
    const float *weight = FL_GREY_WEIGHTS;
    if (math == FL_MATH_PILLOW)
        for (int i = 0; i < count; i++)
            out[i] =
                (r[i] * FL_GREY_RED + g[i] * FL_GREY_GREEN + b[i] * FL_GREY_BLUE + 0x8000) >> 16;
    else if (math == FL_MATH_TENSOR_V1)
        for (int i = 0; i < count; i++)
            out[i] = (uint8_t)(weight[0] * (float)r[i] + weight[1] * (float)g[i] +
                               weight[2] * (float)b[i]);
    else
        for (int i = 0; i < count; i++)
            out[i] = (uint8_t)fmaf(weight[2], b[i], fmaf(weight[1], g[i], weight[0] * (float)r[i]));
}

static void blend_row(const uint8_t *in, const uint8_t *other, int count, FlBlend blend,
                      uint8_t *out)
{
    /* Alone in its loop, the commonest case gets vectorised. */
    if (blend.math == FL_MATH_PILLOW)
        for (int i = 0; i < count; i++)
            out[i] = fl_blend_level(in[i], other[i],
                                    (FlBlend){.math = FL_MATH_PILLOW, .factor = blend.factor});
    else
        for (int i = 0; i < count; i++)
            out[i] = fl_blend_level(in[i], other[i], blend);
}

static void blend_real(const float *in, const float *other, int count, FlBlend blend, float *out)
{
    for (int i = 0; i < count; i++)
        out[i] = fl_blend_real(in[i], other[i], blend);
}

static void blend_real_with(float *values, int count, float other, FlBlend blend)
{
    for (int i = 0; i < count; i++)
        values[i] = fl_blend_real(values[i], other, blend);
}

/* The references work in floats, but a thirteenth is never near enough to a half to matter. */
static void smooth(const uint8_t *in, ptrdiff_t stride, int count, uint8_t *out)
{
    const uint8_t *above = in - stride, *below = in + stride;
    for (int i = 1; i < count - 1; i++) {
        uint16_t sum = above[i - 1] + above[i] + above[i + 1] + in[i - 1] + 5 * in[i] + in[i + 1] +
                       below[i - 1] + below[i] + below[i + 1] + 6;
        out[i] = sum / 13;
    }
}

/* This says, for each sixth of the hue circle, which channel is the largest, the middle one and the
 * smallest. The middle one rises through the even sixths and falls through the odd ones. */
enum { LARGEST, MIDDLE, SMALLEST };
static const uint8_t CHANNEL_ORDER[7][3] = {{0, 1, 2}, {1, 0, 2}, {1, 2, 0}, {2, 1, 0},
                                            {2, 0, 1}, {0, 2, 1}, {0, 1, 2}};

/* Pillow truncates hue and saturation to 8 bits. Where the exact value is a whole number its
 * rounding errors decide, so this has floats and doubles just where it has them. */
static void to_pillow_hsv(int r, int g, int b, int *hue, int *saturation, int *value)
{
    int most = fl_max(r, fl_max(g, b)), spread = most - fl_min(r, fl_min(g, b));
    float divisor = (float)fl_max(spread, 1);
    double red_gap = (float)(most - r) / divisor, green_gap = (float)(most - g) / divisor,
           blue_gap = (float)(most - b) / divisor;
    float sixths = (float)(r == most   ? blue_gap - green_gap
                           : g == most ? 2 + red_gap - blue_gap
                                       : 4 + green_gap - red_gap);
    float turns = (float)(sixths / 6.0 + (sixths < 0));
    *hue = (int)(turns * 255.0);
    *saturation = (int)((float)spread / (float)fl_max(most, 1) * 255.0);
    *value = most;
}

static void hue_like_pillow(const uint8_t *const rgb[3], int count, int steps,
                            uint8_t *const out[3])
{
    for (int i = 0; i < count; i++) {
        int hue, saturation, value;
        to_pillow_hsv(rgb[0][i], rgb[1][i], rgb[2][i], &hue, &saturation, &value);
        /* On the way back it rounds, and integers give its results. A sixth has 85 half steps. */
        int halves = 2 * ((hue + steps) & 255), sixth = halves / 85, along = halves % 85;
        int drop = value * saturation, share = sixth % 2 ? along : 85 - along;
        const uint8_t *order = CHANNEL_ORDER[sixth];
        out[order[LARGEST]][i] = value;
        out[order[MIDDLE]][i] = value - (drop * share + 255 * 85 / 2) / (255 * 85);
        out[order[SMALLEST]][i] = value - (drop + 255 / 2) / 255;
    }
}

static float around_circle(float turns)
{
    return turns < 0 ? turns + 1 : turns >= 1 ? turns - 1 : turns;
}

/* The arithmetic is torchvision's, operation by operation, since its result gets truncated. */
static void hue_like_torch(float rgb[3], FlHueShift shift)
{
    bool v1 = shift.math == FL_MATH_TENSOR_V1;
    float r = rgb[0], g = rgb[1], b = rgb[2];
    float most = r > g ? r : g, least = r < g ? r : g;
    most = most > b ? most : b;
    least = least < b ? least : b;
    float spread = most - least, divisor = spread == 0 ? 1 : spread;
    float saturation = spread / (spread == 0 ? 1 : most);
    float start = r == most ? 0.0f : g == most ? 2.0f : 4.0f;
    float previous = r == most ? b : g == most ? r : g, next = r == most ? g : g == most ? b : r;
    float sixths = start + (most - previous) / divisor - (most - next) / divisor;
    float turns = around_circle((v1 ? sixths / 6 : sixths * (float)(1.0 / 6)) + 1);

    sixths = around_circle(turns + shift.turns) * 6;
    int sixth = sixths >= 0 && sixths <= 6 ? (int)sixths : 0;
    float along = sixths - (float)sixth;
    float middle = sixth % 2 ? 1 - saturation * along
                   : v1      ? 1 - saturation * (1 - along)
                             : saturation * along + (1 - saturation);
    const uint8_t *order = CHANNEL_ORDER[sixth];
    rgb[order[LARGEST]] = most;
    rgb[order[MIDDLE]] = fl_clamp_unit(most * middle);
    rgb[order[SMALLEST]] = fl_clamp_unit(most * (1 - saturation));
}

static void hue(const uint8_t *const rgb[3], int count, FlHueShift shift, uint8_t *const out[3])
{
    if (shift.math == FL_MATH_PILLOW) {
        hue_like_pillow(rgb, count, shift.steps, out);
        return;
    }
    for (int i = 0; i < count; i++) {
        float pixel[3];
        for (int c = 0; c < 3; c++)
            pixel[c] = shift.math == FL_MATH_TENSOR_V1 ? (float)rgb[c][i] / 255
                                                       : (float)rgb[c][i] * (float)(1.0 / 255);
        hue_like_torch(pixel, shift);
        for (int c = 0; c < 3; c++)
            out[c][i] = (uint8_t)(pixel[c] * FL_UNIT_TO_LEVEL);
    }
}

static void hue_real(const uint8_t *const rgb[3], int count, FlHueShift shift,
                     uint8_t *const out[3])
{
    for (int i = 0; i < count; i++) {
        float pixel[3];
        for (int c = 0; c < 3; c++)
            pixel[c] = ((const float *)rgb[c])[i];
        hue_like_torch(pixel, shift);
        for (int c = 0; c < 3; c++)
            ((float *)out[c])[i] = pixel[c];
    }
}

static uint32_t sum(const uint8_t *in, int count)
{
    uint32_t total = 0;
    for (int i = 0; i < count; i++)
        total += in[i];
    return total;
}

static FlExtremes range(const FlImage *image, int channel)
{
    uint8_t least = 255, most = 0;
    for (int y = 0; y < image->height; y++) {
        const uint8_t *row = fl_image_row(image, channel, y);
        for (int x = 0; x < image->width; x++) {
            least = row[x] < least ? row[x] : least;
            most = row[x] > most ? row[x] : most;
        }
    }
    return (FlExtremes){least, most};
}

const FlColorKernels *fl_color_kernels(void)
{
    static const FlColorKernels plain = {
        grey, blend_row, blend_real, blend_real_with, smooth, hue, hue_real, sum, range,
    };
    static const FlColorKernels *const kernels[FL_CPU_LEVELS] = {
        &plain,
#if FL_X86
        &fl_color_kernels_avx2,
        &fl_color_kernels_avx512,
#elif FL_ARM
        &fl_color_kernels_neon,
#endif
    };
    return kernels[fl_cpu_level()];
}
