/* What the surveys of both widths share. A lane that ends a block waits for the next round, so a
 * step never changes component, and only the first of a round can meet a DC symbol. */
#ifndef FL_CODEC_JPEG_X86_SURVEY_LANES_H
#define FL_CODEC_JPEG_X86_SURVEY_LANES_H

#include "codec/jpeg/survey.h"

enum {
    MIN_BUSY_LANES = 3, /* the scan is faster than fewer */
    ROUNDING_MARGIN = 8,
};

typedef struct FlJpegSurveyWork {
    const FlJpegHeader *header;
    const FlJpegTables *tables;
    const FlJpegStream *stream;
    FlJpegBlockNote *notes;
    uint32_t start[FL_JPEG_SURVEY_LANES], end[FL_JPEG_SURVEY_LANES]; /* bit positions */
    uint32_t note[FL_JPEG_SURVEY_LANES];      /* the next to be made; the lanes advance it */
    uint32_t last_note[FL_JPEG_SURVEY_LANES]; /* which only takes the stores of a full lane */
} FlJpegSurveyWork;

/* False, with nothing changed, for tables that their look-ups cannot hold. */
bool fl_jpeg_survey_lanes_avx2(FlJpegSurveyWork *work);
bool fl_jpeg_survey_lanes_avx512(FlJpegSurveyWork *work);

#endif
