/* named_frames.h: locations as runs of named frames, for the formats that know no addresses or
 * inlining. Private to the writers; not signal-safe. */
#ifndef SONDE_PROFILE_FORMATS_NAMED_FRAMES_H
#define SONDE_PROFILE_FORMATS_NAMED_FRAMES_H

#include "base/buffer.h"
#include "profile/profile.h"

/* Text is an id in `texts`. A nameless frame is "[FILE]" or "<unknown>". */
struct named_frame {
    uint32_t name, file, object;
    int32_t line;
};

struct named_frames {
    struct intern texts;
    VEC(struct named_frame) frames;
    VEC(uint32_t) starts; /* Where each location's frames start, and one more for the end. */
    VEC(struct named_frame) stack;
};

/* `named` must be zeroed. `spell` appends a text as the format needs it. */
void named_frames_init(struct named_frames *named, const struct profile *profile,
                       void (*spell)(struct buffer *out, const char *text));

/* Fills `named->stack`, leaf first. An empty stack gets one frame, so that its value counts. */
void named_frames_expand(struct named_frames *named, const struct profile *profile, size_t sample);

void named_frames_free(struct named_frames *named);

#endif
