/* symbols.h: from addresses in executables and libraries to names, files and lines.
 *
 * A symbolizer holds objects. Opening one only pins its file, so that it keeps its names after
 * it is unloaded, deleted or replaced; tables are read at the first lookup, and answers are
 * remembered. Addresses are the ELF file's own: the run-time address less the load bias.
 *
 * Every call but symbolizer_destroy is safe from any thread; none is signal-safe. Objects, and
 * the text and frames they return, last as long as their symbolizer.
 */
#ifndef SONDE_SYMBOLS_SYMBOLS_H
#define SONDE_SYMBOLS_SYMBOLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/map.h"

struct symbolizer;
struct symbol_object;

/* What is known about an object to be opened. Only `path` is needed. */
struct symbol_source {
    const char *path;     /* As the process saw it. "[vdso]" and "linux-vdso.so.1" are the vDSO. */
    const char *build_id; /* Lowercase hex. A file with another id is never used. */
    pid_t pid;            /* A process that maps it: its root and its deleted files are tried. */
    uint64_t mapped_at;   /* Any run-time address inside it, in that process. */
    /* CLOCK_REALTIME by which it was loaded, or 0. Without a build id, a file that was put there
     * later is never used. */
    int64_t loaded_ns;
};

struct symbol_frame {
    const char *name;        /* Demangled, with template arguments, without parameters. */
    const char *system_name; /* The symbol. */
    const char *file;        /* "" when unknown. */
    int32_t line, start_line;
};

/* The functions at one address, innermost inlined function first. There is always one. */
struct symbol_chain {
    const struct symbol_frame *frames;
    uint32_t count;
    bool is_named; /* False when the only frame is FILE+0xSTART. */
};

/* The best that an object had, from least to most. */
enum symbol_quality {
    SYMBOLS_NO_FILE,   /* Not found, not readable, or another build. */
    SYMBOLS_EXPORTS,   /* Stripped: exported functions only. */
    SYMBOLS_FUNCTIONS, /* Every function's name, but no lines or inlined calls. */
    SYMBOLS_LINES,     /* DWARF. */
};

/* What decides whether the agent can see into an executable. */
struct symbol_linkage {
    bool is_static;        /* No dynamic loader runs, so nothing can be preloaded. */
    const char *allocator; /* Linked into the file: "jemalloc", "its own malloc"…; or NULL. */
};

/* Debug files are sought beside each object, in the folders of $SONDE_SYMBOL_PATH, in
 * /usr/lib/debug and at $DEBUGINFOD_URLS. */
struct symbolizer *symbolizer_create(void);

/* Accepts NULL. No other call may be in progress. */
void symbolizer_destroy(struct symbolizer *symbolizer);

/* Never NULL: an object whose file is lost still answers, with FILE+0xADDRESS. The same path
 * and build give the same object; with a build id, that costs no system call. */
struct symbol_object *symbolizer_open(struct symbolizer *symbolizer,
                                      const struct symbol_source *source);

/* The same, trying the open file `fd` first. The caller keeps `fd`. */
struct symbol_object *symbolizer_open_fd(struct symbolizer *symbolizer,
                                         const struct symbol_source *source, int fd);

/* Touches no file and waits for none. With a build id, this is the object that opening will give
 * and fill; without one, it is an object that has no file. */
struct symbol_object *symbolizer_reserve(struct symbolizer *symbolizer, const char *path,
                                         const char *build_id);

/* Whether the object has its file. It takes no lock. */
bool symbol_object_is_open(const struct symbol_object *object);

/* An estimate of the memory held, in bytes. */
size_t symbolizer_bytes(struct symbolizer *symbolizer);

/* DWARF is left unread while it would take the memory held past `bytes`. Addresses then get
 * their function's name alone, until there is room again. At first there is no limit. */
void symbolizer_set_budget(struct symbolizer *symbolizer, size_t bytes);

/* Frees parsed tables, largest first, until at most `limit` bytes are held or none is left.
 * Earlier answers stay valid, and tables are read again when needed. */
void symbolizer_trim(struct symbolizer *symbolizer, size_t limit);

/* Closes the files of the objects that are not keys of `in_use`, but for the latest: about a
 * thousand, and 256 MiB of deleted ones. Earlier answers stay valid, and a file that is still
 * there is opened again when needed. It never waits for a lookup. */
void symbolizer_close_idle(struct symbolizer *symbolizer, const struct map *in_use);

/* Grows whenever there is another file that symbolizer_close_idle could close. */
size_t symbolizer_files_opened(struct symbolizer *symbolizer);

const char *symbol_object_path(const struct symbol_object *object);

/* Lowercase hex, or "". */
const char *symbol_object_build_id(const struct symbol_object *object);

/* The functions at `address`. For a caller, pass the return address less one. */
struct symbol_chain symbol_lookup(struct symbol_object *object, uint64_t address);

/* Fills `chains[i]` for each of `addresses`, in any order. */
void symbol_lookup_many(struct symbol_object *object, const uint64_t *addresses, size_t count,
                        struct symbol_chain *chains);

/* The global variable at `address`, as "name" or "name+0x28"; NULL if there is none. */
const char *symbol_lookup_data(struct symbol_object *object, uint64_t address);

/* Whether `address` is in the functions that all of glibc's blocking calls share from 2.41 on.
 * It takes no lock. */
bool symbol_is_cancellation(const struct symbol_object *object, uint64_t address);

/* Appends the unwind tables that a program cannot find in its own memory, if there are any, as an
 * .eh_frame_hdr and its .eh_frame that are to be taken to lie at the address `*origin`. It asks no
 * server and never waits for a lookup: the result is false while one is under way. */
bool symbol_spare_tables(struct symbol_object *object, bool seeks_debug_file, uint64_t *origin,
                         struct buffer *out);

/* Between offsets in the file and addresses. False if no loaded segment holds the value. */
bool symbol_address_of_offset(struct symbol_object *object, uint64_t offset, uint64_t *address);
bool symbol_offset_of_address(struct symbol_object *object, uint64_t address, uint64_t *offset);

/* Looks for debug files if no lookup has yet. */
enum symbol_quality symbol_object_quality(struct symbol_object *object);

/* Appends one sentence on what the object lacks and how to get it; nothing for SYMBOLS_LINES. */
void symbol_object_advice(struct symbol_object *object, struct buffer *out);

/* All false and NULL for a file that is not ELF, such as a script. */
struct symbol_linkage symbol_object_linkage(struct symbol_object *object);

#endif
