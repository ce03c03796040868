/* reader.h: how the memory of a process that runs Python is read. Signal-safe if `read` is. */
#ifndef SONDE_PYTHON_READER_H
#define SONDE_PYTHON_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct python_reader {
    /* Copies `size` bytes. False unless all of them could be read. */
    bool (*read)(void *source, uintptr_t address, void *out, size_t size);
    void *source;
};

static inline bool python_read(const struct python_reader *reader, uintptr_t address, void *out,
                               size_t size)
{
    return reader->read(reader->source, address, out, size);
}

/* The word at `address`, or 0 if it cannot be read. */
static inline uint64_t python_read_word(const struct python_reader *reader, uintptr_t address)
{
    uint64_t word;
    return python_read(reader, address, &word, sizeof word) ? word : 0;
}

/* These two take a field from the copy of a struct. */
static inline uint64_t python_word_at(const uint8_t *copy, size_t offset)
{
    uint64_t word;
    __builtin_memcpy(&word, copy + offset, sizeof word);
    return word;
}

static inline int32_t python_int_at(const uint8_t *copy, size_t offset)
{
    int32_t number;
    __builtin_memcpy(&number, copy + offset, sizeof number);
    return number;
}

#endif
