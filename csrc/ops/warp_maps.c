#include "ops/warp_maps.h"

#include <math.h>
#include <string.h>

static double radians(double degrees)
{
    return degrees * (M_PI / 180);
}

/* Holds the rotation and shear alone, from input to output, by rows. */
typedef struct Linear {
    double a, b, c, d;
} Linear;

static Linear linear_part(FlAffine affine, int version)
{
    double turn = radians(affine.angle), shear_y = radians(affine.shear_y);
    double slope = tan(radians(affine.shear_x)), stretch = cos(shear_y);
    double cosine = cos(turn - shear_y), sine = sin(turn - shear_y);
    double a = cosine / stretch, c = sine / stretch;
    if (version == 1)
        return (Linear){a, -cosine * slope / stretch - sin(turn), c,
                        -sine * slope / stretch + cos(turn)};
    return (Linear){a, -(a * slope + sin(turn)), c, cos(turn) - c * slope};
}

static void find_center(const double *given, int width, int height, double center[2])
{
    center[0] = given ? given[0] : width * 0.5;
    center[1] = given ? given[1] : height * 0.5;
}

void fl_map_affine(FlWarp *warp, FlAffine affine, int version)
{
    double center[2];
    find_center(affine.center, warp->in_width, warp->in_height, center);
    if (warp->dialect != FL_WARP_PILLOW) {
        center[0] -= warp->in_width * 0.5;
        center[1] -= warp->in_height * 0.5;
    }
    Linear linear = linear_part(affine, version);
    const double inverse[2][2] = {{linear.d, -linear.b}, {-linear.c, linear.a}};
    double x = center[0] + affine.translate_x, y = center[1] + affine.translate_y;
    for (int axis = 0; axis < 2; axis++) {
        double *row = &warp->matrix[3 * axis];
        row[0] = inverse[axis][0] / affine.scale;
        row[1] = inverse[axis][1] / affine.scale;
        row[2] = version == 1 ? center[axis] - (row[0] * x + row[1] * y)
                              : center[axis] - row[0] * x - row[1] * y;
    }
}

/* Returns Python's round(value, 15), for a value from -1 to 1. */
static double to_15_places(double value)
{
    double scaled = value * 1e15, lost = fma(value, 1e15, -scaled), whole = rint(scaled);
    if (fabs(scaled - whole) == 0.5 && lost != 0)
        whole = lost > 0 ? ceil(scaled) : floor(scaled);
    return whole / 1e15;
}

static double apply_row(const double *row, double x, double y)
{
    return row[0] * x + row[1] * y + row[2];
}

static int expanded_as_pillow(const double *row, int width, int height)
{
    double low = INFINITY, high = -INFINITY;
    for (int corner = 0; corner < 4; corner++) {
        double at = apply_row(row, corner & 1 ? width : 0, corner & 2 ? height : 0);
        low = fmin(low, at);
        high = fmax(high, at);
    }
    return fl_side(ceil(high) - floor(low));
}

static void rotate_as_pillow(FlWarp *warp, double angle, bool expand, const double *given_center)
{
    int width = warp->in_width, height = warp->in_height;
    double center[2], *m = warp->matrix;
    find_center(given_center, width, height, center);
    m[0] = m[4] = to_15_places(cos(-radians(angle)));
    m[1] = to_15_places(sin(-radians(angle)));
    m[3] = -m[1];
    m[2] = m[0] * -center[0] + m[1] * -center[1] + center[0];
    m[5] = m[3] * -center[0] + m[4] * -center[1] + center[1];
    if (!expand)
        return;
    warp->out_width = expanded_as_pillow(&m[0], width, height);
    warp->out_height = expanded_as_pillow(&m[3], width, height);
    double x = (width - warp->out_width) / 2.0, y = (height - warp->out_height) / 2.0;
    m[2] = apply_row(&m[0], x, y);
    m[5] = apply_row(&m[3], x, y);
}

static float apply_row_in_floats(const double *row, float x, float y)
{
    return (float)row[0] * x + (float)row[1] * y + (float)row[2];
}

static int expanded_as_torch(const FlWarp *warp, int axis)
{
    const float half[2] = {(float)warp->in_width / 2, (float)warp->in_height / 2};
    float low = INFINITY, high = -INFINITY;
    for (int corner = 0; corner < 4; corner++) {
        float x = corner & 1 ? half[0] : -half[0], y = corner & 2 ? half[1] : -half[1];
        float at = apply_row_in_floats(&warp->matrix[3 * axis], x, y) + half[axis];
        at = truncf(warp->dialect == FL_WARP_TORCH_V1 ? at / 1e-4f : at * 1e4f) * 1e-4f;
        low = fminf(low, at);
        high = fmaxf(high, at);
    }
    return fl_side(ceilf(high) - floorf(low));
}

/* The matrix gets whole numbers, which Pillow's nearest neighbour follows exactly at any depth. */
static void turn_by_quarters(FlWarp *warp, int quarters)
{
    double width = warp->in_width, height = warp->in_height;
    const double matrices[4][6] = {
        {1, 0, 0, 0, 1, 0},
        {0, -1, width, 1, 0, 0},
        {-1, 0, width, 0, -1, height},
        {0, 1, 0, -1, 0, height},
    };
    memcpy(warp->matrix, matrices[quarters], sizeof matrices[0]);
    warp->dialect = FL_WARP_PILLOW;
    warp->filter = FL_FILTER_NEAREST;
    if (quarters % 2) {
        warp->out_width = warp->in_height;
        warp->out_height = warp->in_width;
    }
}

void fl_map_rotation(FlWarp *warp, double angle, bool expand, const double *center)
{
    int version = warp->dialect == FL_WARP_TORCH_V1 ? 1 : 2;
    if (version == 2) {
        angle = fmod(angle, 360);
        angle += angle < 0 ? 360 : 0;
        bool may_swap_sides = expand || warp->in_width == warp->in_height;
        if (!center &&
            (angle == 0 || angle == 180 || (may_swap_sides && (angle == 90 || angle == 270)))) {
            turn_by_quarters(warp, (int)angle / 90);
            return;
        }
    }
    if (warp->dialect == FL_WARP_PILLOW) {
        rotate_as_pillow(warp, angle, expand, center);
        return;
    }
    fl_map_affine(warp, (FlAffine){.angle = -angle, .scale = 1, .center = center}, version);
    if (expand) {
        warp->out_width = expanded_as_torch(warp, 0);
        warp->out_height = expanded_as_torch(warp, 1);
    }
}

/* Computes the inverse of a projective map, up to a factor. */
static void adjugate(const double m[9], double result[9])
{
    for (int row = 0; row < 3; row++) {
        int left = (row + 1) % 3, right = (row + 2) % 3;
        for (int column = 0; column < 3; column++) {
            const double *upper = &m[(column + 1) % 3 * 3], *lower = &m[(column + 2) % 3 * 3];
            result[3 * row + column] = upper[left] * lower[right] - upper[right] * lower[left];
        }
    }
}

/* Inverts the map from the unit square to the corners (Heckbert, 1989), which is multiplied out so
 * that it holds whole numbers. */
bool fl_perspective_coefficients(FlCanvas canvas, const double corners[4][2], double matrix[8])
{
    double right[2], bottom[2], skew[2], forward[9], inverse[9];
    for (int axis = 0; axis < 2; axis++) {
        right[axis] = corners[1][axis] - corners[2][axis];
        bottom[axis] = corners[3][axis] - corners[2][axis];
        skew[axis] = corners[0][axis] - corners[1][axis] - bottom[axis];
    }
    forward[6] = skew[0] * bottom[1] - bottom[0] * skew[1];
    forward[7] = right[0] * skew[1] - skew[0] * right[1];
    forward[8] = right[0] * bottom[1] - bottom[0] * right[1];
    for (int axis = 0; axis < 2; axis++) {
        double *row = &forward[3 * axis];
        row[2] = corners[0][axis] * forward[8];
        row[0] = corners[1][axis] * (forward[8] + forward[6]) - row[2];
        row[1] = corners[3][axis] * (forward[8] + forward[7]) - row[2];
    }
    adjugate(forward, inverse);
    if (inverse[8] == 0)
        return false;
    const double extent[3] = {canvas.width - 1, canvas.height - 1, 1};
    for (int i = 0; i < 8; i++) {
        /* gcc 12's vectoriser drops a conversion to float and straight back. */
        volatile float rounded = (float)(inverse[i] * extent[i / 3] / inverse[8]);
        matrix[i] = rounded;
    }
    return true;
}

static void project_boxes(FlBoxes *boxes, const double forward[9], FlCanvas canvas)
{
    for (int i = 0; i < boxes->count; i++) {
        float *box = boxes->corners[i], around[4] = {INFINITY, INFINITY, -INFINITY, -INFINITY};
        for (int corner = 0; corner < 4; corner++) {
            float x = box[corner & 1 ? 2 : 0], y = box[corner & 2 ? 3 : 1];
            float depth = apply_row_in_floats(&forward[6], x, y);
            for (int axis = 0; axis < 2; axis++) {
                float at = apply_row_in_floats(&forward[3 * axis], x, y) / depth;
                around[axis] = fminf(around[axis], at);
                around[axis + 2] = fmaxf(around[axis + 2], at);
            }
        }
        memcpy(box, around, sizeof around);
    }
    fl_boxes_clamp(boxes, canvas);
}

void fl_boxes_affine(FlBoxes *boxes, FlAffine affine, FlCanvas canvas)
{
    double center[2], scale = affine.scale;
    find_center(affine.center, canvas.width, canvas.height, center);
    Linear linear = linear_part(affine, 2);
    double m[9] = {
        linear.a * scale, linear.b * scale, 0, linear.c * scale, linear.d * scale, 0, 0, 0, 1};
    m[2] = center[0] + affine.translate_x - m[0] * center[0] - m[1] * center[1];
    m[5] = center[1] + affine.translate_y - m[3] * center[0] - m[4] * center[1];
    project_boxes(boxes, m, canvas);
}

void fl_boxes_perspective(FlBoxes *boxes, const double matrix[8], FlCanvas canvas)
{
    double backward[9] = {[8] = 1}, forward[9];
    memcpy(backward, matrix, 8 * sizeof *matrix);
    adjugate(backward, forward);
    for (int i = 0; i < 9; i++)
        forward[i] /= forward[8];
    project_boxes(boxes, forward, canvas);
}
