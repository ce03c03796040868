/* ring.h: carries records from all of a process's threads and handlers to the collector.
 *
 * Many writers, one reader, no lock. A writer claims words, fills them and commits; when the
 * ring is full it is told so and never waits. The reader zeroes what it has read. Each side
 * keeps the ring's size to itself and stays in bounds whatever the other has written.
 *
 * A writer may stop between its claim and its commit, and nobody can tell whether it will go on.
 * The reader then sets those words aside: it reads on, other writers step over them, and the
 * record is delivered whenever it is committed. So a record takes effect at its commit, and a
 * writer must let nothing depend on it before that.
 * Everything here is signal-safe.
 */
#ifndef SONDE_WIRE_RING_H
#define SONDE_WIRE_RING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WIRE_MAX_RECORD_WORDS = 1024 }; /* With the header. */

/* The shared positions, which count words and never wrap. */
struct wire_ring_state {
    _Alignas(64) _Atomic uint64_t head;
    _Alignas(64) _Atomic uint64_t tail;
    _Atomic uint64_t words_aside;
};

/* One side's private view. */
struct wire_ring {
    struct wire_ring_state *state;
    _Atomic uint64_t *words;
    _Atomic uint64_t *aside; /* A bit for each word, set while it is set aside. */
    uint64_t capacity;       /* In words: a power of two, at least 4 * WIRE_MAX_RECORD_WORDS. */

    /* The reader's own. */
    uint64_t read, end; /* Its position, and where this pass stops. */
    uint64_t words_aside;
    uint64_t unsearched; /* Words that this pass has yet to search for late records. */
    uint64_t unfinished; /* Records set aside that this pass found still not committed. */
};

/* A record, copied out of the writers' reach. */
struct wire_record {
    uint32_t type, tid;
    size_t size;                          /* Of the body in bytes, with its padding. */
    uint64_t body[WIRE_MAX_RECORD_WORDS]; /* A zero word follows it, which ends any text. */
};

/* Claims room for a zeroed body of `size` bytes, if no more than `limit` words are then in use.
 * Returns the body, or NULL if there is no room. `limit` is at most the capacity. */
void *wire_ring_claim(const struct wire_ring *ring, size_t size, uint64_t limit);

/* Publishes a claimed body of that size. `type` is from 1 to 254. */
void wire_ring_commit(void *body, size_t size, unsigned type, uint32_t tid);

/* Words claimed and not yet released. */
uint64_t wire_ring_used(const struct wire_ring *ring);

enum wire_read {
    WIRE_READ_RECORD,
    WIRE_READ_EMPTY,
    WIRE_READ_PENDING, /* The next record is still being written. */
    WIRE_READ_CORRUPT, /* The ring was overwritten; stop reading it. */
};

/* Reader only. Begins a pass over what has been claimed so far. False if the ring is corrupt. */
bool wire_ring_begin(struct wire_ring *ring);

/* Reader only. Takes the pass's next record. Its type and contents are not checked. */
enum wire_read wire_ring_read(struct wire_ring *ring, struct wire_record *record);

/* Reader only. Call after WIRE_READ_PENDING to read on. A later pass delivers the record. */
void wire_ring_set_aside(struct wire_ring *ring);

/* Reader only. Hands what has been read back to the writers. */
void wire_ring_release(struct wire_ring *ring);

#endif
