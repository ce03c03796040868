/* thread_listing.h: a thread dump as text or as JSON. Not signal-safe. */
#ifndef SONDE_REPORT_PRINT_THREAD_LISTING_H
#define SONDE_REPORT_PRINT_THREAD_LISTING_H

#include "profile/thread_dump.h"

thread_dump_printer print_thread_dump;

#endif
