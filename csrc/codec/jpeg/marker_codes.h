/* Names the bytes that follow 0xff, as ITU-T T.81 does. */
#ifndef FL_CODEC_JPEG_MARKER_CODES_H
#define FL_CODEC_JPEG_MARKER_CODES_H

enum {
    SOF0 = 0xc0, /* This frame is baseline. */
    SOF1 = 0xc1, /* This frame is extended. */
    SOF2 = 0xc2, /* This frame is progressive. */
    DHT = 0xc4,
    RST0 = 0xd0,
    RST7 = 0xd7,
    SOI = 0xd8,
    EOI = 0xd9,
    SOS = 0xda,
    DQT = 0xdb,
    DRI = 0xdd,
    APP0 = 0xe0,
    APP1 = 0xe1,
    APP2 = 0xe2,
    APP13 = 0xed,
    APP14 = 0xee,
    APP15 = 0xef,
    COM = 0xfe,
};

#endif
