/* imports.h: what the agent takes from libc, and an old glibc or musl lacks. These are weak, so
 * that such a loader gets as far as start/other_libc.h. The build puts this before every file. */
#ifndef SONDE_AGENT_OS_IMPORTS_H
#define SONDE_AGENT_OS_IMPORTS_H

__asm__(".weak __libc_single_threaded, __libc_stack_end, __register_atfork, __sigaction\n"
        ".weak _dl_find_object, _r_debug, dladdr, sem_getvalue, strerrordesc_np\n"
        ".weak pthread_attr_getsigmask_np, pthread_attr_getstack, pthread_attr_getstacksize\n"
        ".weak pthread_key_create, pthread_key_delete, pthread_setspecific");

#endif
