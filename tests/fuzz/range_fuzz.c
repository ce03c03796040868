/* The two times of a range, one a line. */
#include <string.h>

#include "fuzz/fuzz.h"
#include "history/read/range.h"
#include "history/write/keeper.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct history_keeper keeper;
    history_keeper_init(&keeper, 1 << 20, 1 << 20, 1792879200 * NS_PER_S);
    history_writer_commit(&keeper.writer, 200000 * NS_PER_S, false);
    char *text = xstrndup((const char *)data, size);
    char *rest = text;
    struct range_text ends = {.from = strsep(&rest, "\n")};
    ends.to = strsep(&rest, "\n");
    struct history_range range;
    if (history_parse_range(keeper.writer.history, ends, &range, NULL, NULL) &&
        (range.from_ns < 0 || range.from_ns >= range.to_ns ||
         range.to_ns > keeper.writer.history->end_ns))
        abort();
    char *from;
    char *to;
    range_text_for_server(ends, &from, &to);
    free(from);
    free(to);
    free(text);
    history_keeper_free(&keeper);
    return 0;
}
