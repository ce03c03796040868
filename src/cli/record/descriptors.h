/* descriptors.h: lets go of descriptors that were meant for the command. Not signal-safe. */
#ifndef SONDE_CLI_RECORD_DESCRIPTORS_H
#define SONDE_CLI_RECORD_DESCRIPTORS_H

/* Points a standard stream at /dev/null, so that whoever reads its pipe sees the end. */
void descriptors_release(int fd);

/* Closes every descriptor above stderr but `kept`. */
void descriptors_close_others(int kept);

#endif
