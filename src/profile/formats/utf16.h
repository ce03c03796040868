/* utf16.h: converts UTF-16 text. iconv would load a module for it, which small systems lack.
 * Not signal-safe. */
#ifndef SONDE_PROFILE_FORMATS_UTF16_H
#define SONDE_PROFILE_FORMATS_UTF16_H

#include "base/buffer.h"

enum utf16_outcome { UTF16_WHOLE, UTF16_CUT_SHORT, UTF16_DAMAGED };

/* Appends the text as UTF-8, up to the first fault. It must start with a byte-order mark, which is
 * dropped. */
enum utf16_outcome utf16_convert(const void *text, size_t size, struct buffer *out);

#endif
