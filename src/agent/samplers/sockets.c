/* Signal-safe. */
#include "agent/samplers/sockets.h"

_Atomic uint8_t socket_states[SOCKETS_MAX_FD];
