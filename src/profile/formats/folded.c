#include "profile/formats/folded.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

static int escaped_byte(const char *text)
{
    static const char digits[] = "0123456789abcdef";
    if (text[0] != '\\' || text[1] != 'x' || text[2] == '\0' || text[3] == '\0')
        return 0;
    const char *high = strchr(digits, text[2]);
    const char *low = strchr(digits, text[3]);
    return high && low ? (int)((high - digits) * 16 + (low - digits)) : 0;
}

size_t folded_unescape(const char *text, bool starts_name, char character[static 5])
{
    size_t count = 0;
    for (int byte; count < 4 && (byte = escaped_byte(text)) != 0; text += FOLDED_ESCAPE_LENGTH)
        character[count++] = (char)byte;
    character[count] = '\0';
    size_t length = text_character_length(character);
    character[length] = '\0';
    return starts_name || !isalnum((unsigned char)*character) ? length : 0;
}

bool folded_is_key_of_value(const char *stack)
{
    size_t length = strlen(stack);
    return length > 0 && strchr(":=,", stack[length - 1]) && strchr(stack, ';') == NULL &&
           strstr(stack, "operator") == NULL;
}

const char *folded_find_number(const char *stack)
{
    const char *space = strrchr(stack, ' ');
    bool is_number = space && space[1] != '\0' && space[1 + strspn(space + 1, "0123456789")] == 0;
    return is_number ? space : NULL;
}
