/* symbolize.h: puts names into profiles. One thread for each profile; not signal-safe. */
#ifndef SONDE_SYMBOLS_SYMBOLIZE_H
#define SONDE_SYMBOLS_SYMBOLIZE_H

#include "base/warnings.h"
#include "profile/profile.h"
#include "symbols/common/demangle.h"
#include "symbols/symbols.h"

struct symbolize_options {
    const char *binary; /* Stands in for the first mapping's file; or NULL. */
    bool force;         /* Also redo the mappings that have names. */
};

/* Names the locations of each mapping that has no names, from local files whose build id
 * matches. Files are sought at their own path, then in $SONDE_SYMBOL_PATH and
 * $PPROF_BINARY_PATH. Warns of each sampled mapping left as it was. */
void symbolize_profile(struct profile *profile, const struct symbolize_options *options,
                       struct warnings *warnings);

/* pprof's rule: a function whose name is empty or equals its system name gets the demangled
 * system name. With `force`, every function that has a system name does. */
void symbolize_demangle(struct profile *profile, enum demangle_mode mode, bool force);

/* Adds a location that shows `chain`, and returns its index. */
uint32_t symbolize_add_location(struct profile *profile, uint32_t mapping, uint64_t address,
                                struct symbol_chain chain);

/* Sets the mapping's has_* flags after its locations were named from `module`. */
void symbolize_mark_mapping(struct profile_mapping *mapping, struct symbol_module *module);

#endif
