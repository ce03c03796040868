/* UTF-16 text, against glibc's converter. */
#include <errno.h>
#include <iconv.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "profile/formats/utf16.h"

static void compare(char *text, size_t size)
{
    struct buffer ours = {0};
    enum utf16_outcome outcome = utf16_convert(text, size, &ours);

    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    size_t room = 2 * size;
    char *theirs = malloc(room), *end = theirs;
    enum utf16_outcome expected = iconv(converter, &text, &size, &end, &room) != (size_t)-1
                                      ? UTF16_WHOLE
                                  : errno == EINVAL ? UTF16_CUT_SHORT
                                                    : UTF16_DAMAGED;
    if (outcome != expected || ours.size != (size_t)(end - theirs) ||
        memcmp(ours.data, theirs, ours.size) != 0)
        abort();
    iconv_close(converter);
    free(theirs);
    buffer_free(&ours);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *text = malloc(size + 2);
    memcpy(text + 2, data, size);
    for (int order = 0; order < 2; order++) {
        text[order] = 0xff;
        text[!order] = 0xfe;
        compare((char *)text, size + 2);
    }
    free(text);
    return 0;
}
