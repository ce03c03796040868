/* addresses.h: the list of addresses in a `symbol` request. Not signal-safe. */
#ifndef SONDE_SERVICE_ROUTES_ADDRESSES_H
#define SONDE_SERVICE_ROUTES_ADDRESSES_H

#include <stdint.h>

#include "base/memory.h"

/* Empty when zeroed. */
struct address_list {
    VEC(uint64_t) addresses;
    VEC(uint8_t) digits; /* Of each as it was written: a client looks its own spelling up. */
    size_t bad_count;    /* Words that were no address. */
};

/* Adds the words of `text`, which is "0x…+0x…" and never URL-encoded. White space and '&' also
 * separate words, and a word with '=' is a parameter rather than a mistake. */
void address_list_read(struct address_list *list, const char *text, size_t size);

void address_list_free(struct address_list *list);

#endif
