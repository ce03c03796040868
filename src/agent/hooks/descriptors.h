/* descriptors.h: what other wrappers tell of descriptors. Signal-safe. */
#ifndef SONDE_AGENT_HOOKS_DESCRIPTORS_H
#define SONDE_AGENT_HOOKS_DESCRIPTORS_H

/* Call when `fd` is closed or replaced. Returns it. */
int descriptor_forget(int fd);

/* The same for a range, with both its ends. */
void descriptors_forget(unsigned first, unsigned last);

/* Call with the result of making or accepting a socket, and its SOCK_ flags. Returns it. */
int descriptor_add_socket(int fd, int flags);

#endif
