/* public.h: sonde.h, with its functions exported. */
#ifndef SONDE_AGENT_API_PUBLIC_H
#define SONDE_AGENT_API_PUBLIC_H

#pragma GCC visibility push(default)
#include "sonde.h"
#pragma GCC visibility pop

#endif
