/* code_kind.h: whose code a frame is: the program's files', the kernel's or a runtime's.
 *
 * The file name of a frame's mapping says so, as perf's does for the kernel. It therefore lasts
 * through profile.proto, merging and the history, and other tools show it too. Signal-safe.
 */
#ifndef SONDE_PROFILE_CODE_KIND_H
#define SONDE_PROFILE_CODE_KIND_H

#include "profile/profile.h"

enum code_kind { CODE_NATIVE, CODE_KERNEL, CODE_PYTHON, CODE_GENERATED, CODE_KIND_COUNT };

/* "native", "kernel", "python" or "generated". */
const char *code_kind_name(enum code_kind kind);

/* The file name of a runtime's mapping: "[python]" or "[generated]". "" for the other kinds. */
const char *code_kind_file(enum code_kind kind);

/* By a mapping's file name. */
enum code_kind code_kind_of_file(const char *file);

/* A location without a mapping counts as native. */
enum code_kind code_kind_of_location(const struct profile *profile, uint32_t location);

#endif
