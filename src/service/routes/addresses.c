#include "service/routes/addresses.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { PREFIX_LENGTH = 2, MAX_DIGITS = 32 };

static bool read_address(const char *word, size_t length, uint64_t *address)
{
    if (length <= PREFIX_LENGTH || length > PREFIX_LENGTH + MAX_DIGITS || word[0] != '0' ||
        tolower((unsigned char)word[1]) != 'x')
        return false;
    *address = 0;
    for (size_t i = PREFIX_LENGTH; i < length; i++) {
        int digit = tolower((unsigned char)word[i]);
        if (!isxdigit(digit) || *address >> 60 != 0)
            return false;
        *address = *address << 4 | (uint64_t)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    return true;
}

static bool is_separator(char byte)
{
    return byte == '+' || byte == '&' || isspace((unsigned char)byte);
}

void address_list_read(struct address_list *list, const char *text, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        size_t start = at;
        while (at < size && !is_separator(text[at]))
            at++;
        size_t length = at - start;
        uint64_t address;
        if (read_address(text + start, length, &address)) {
            VEC_PUSH(&list->addresses, address);
            VEC_PUSH(&list->digits, (uint8_t)(length - PREFIX_LENGTH));
        } else if (length > 0 && memchr(text + start, '=', length) == NULL) {
            list->bad_count++;
        }
    }
}

void address_list_free(struct address_list *list)
{
    VEC_FREE(&list->addresses);
    VEC_FREE(&list->digits);
    list->bad_count = 0;
}
