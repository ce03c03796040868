/* object_list.h: finds the object at an address, for a libc without _dl_find_object.
 *
 * It keeps a table of the loader's lists, and reads them again when the loader's own counts have
 * moved. Any thread may be changing them, so the kernel copies all that can be freed. Signal-safe.
 */
#ifndef SONDE_AGENT_UNWIND_OBJECT_LIST_H
#define SONDE_AGENT_UNWIND_OBJECT_LIST_H

/* Call at start-up. Sets libc_find_object, if libc has none. */
void object_list_start(void);

void object_list_after_fork(void);

#endif
