/* Rules are matched against a name without its template arguments and parameters, and '*' stands
 * for any text. Only entry points need listing: whatever an allocator or a lock calls goes with
 * it. Internals are listed where a tail call can hide the entry point, and only if no program
 * would choose the same name. tests/profile/test_runtime_frames.py checks real stacks. */
#include "profile/runtime_frames.h"

#include <string.h>

#include "base/text.h"

/* clang-format off */
static const char *const parking[] = {
    "syscall", "futex_*", "__futex_*", "do_futex_wait", "__syscall_cancel*",
    "__internal_syscall_cancel",
    "std::sys*::futex::futex_wa*", "std::sys*::futex_wa*",
    "parking_lot_core::*", "parking_lot::*::{*closure*}",
    "absl::*synchronization_internal::*", "AbslInternalPerThreadSem*", "AbslInternalSpinLock*",
    "absl::*base_internal::SpinLockDelay", "absl::*base_internal::SpinLockWake",
    "absl::*Mutex::Block", "absl::*Mutex::DecrementSynchSem", "absl::*Mutex::IncrementSynchSem",
    "absl::*Mutex::Wakeup", "base::internal::SpinLock*",
    "folly::detail::futex*", "folly::detail::nativeFutex*", "folly::ParkingLot::*",
    "runtime.futex*", NULL,
};

static const char *const waits[] = {
    "*pthread_cond_*", "*pthread_barrier_wait", "*pthread_join", "__pthread_clockjoin_ex",
    "cnd_wait", "cnd_timedwait", "cnd_signal", "cnd_broadcast", "thrd_join",
    "sem_wait", "sem_timedwait", "sem_clockwait", "sem_post", "__new_sem_*", "__gthread_cond_*",
    "std::*condition_variable*::*", "std::__condvar::*", "std::thread::join",
    "std::__atomic_futex_unsigned*", "std::__detail::__platform_wait*", "std::__detail::__waiter*",
    "std::__atomic_wait*", "std::__atomic_semaphore::*", "std::counting_semaphore::*",
    "std::latch::*", "std::barrier::*", "std::__future_base::_State_baseV2::wait",
    "absl::*CondVar::*", "absl::*Mutex::Await*", "absl::*Mutex::*LockWhen*",
    "absl::*Notification::*", "absl::*BlockingCounter::*", "absl::*Barrier::*",
    "std::*::Condvar::*", "std::sync::mpsc::*", "std::sync::mpmc::*", "std::sync::barrier::*",
    "std::thread::park*", "std::thread::*Thread::*park*", "std::thread::functions::park*",
    "std::thread::*sleep", "std::sys*::sleep", "std::sys*::sleep::*", "std::this_thread::sleep_*",
    "std::sys*::Parker::*", "std::sys*::Thread::join", "std::thread::*Join*::join",
    "parking_lot::condvar::*", "crossbeam_channel::*", "crossbeam_utils::sync::parker::*",
    "rayon_core::sleep::*", "tokio::runtime::park::*", "folly::Baton::*",
    "sync.(*Cond).*", "sync.(*WaitGroup).Wait", "sync.runtime_*", "internal/sync.runtime_*", NULL,
};

static const char *const locks[] = {
    "*pthread_mutex_*lock*", "*pthread_rwlock_*lock*", "*pthread_spin_*lock",
    "mtx_lock", "mtx_timedlock", "mtx_trylock", "mtx_unlock", "__lll_*lock*", "lll_mutex_*",
    "__gthread_*mutex_*lock", "std::__glibcxx_rwlock_*", "std::__shared_mutex_*::*lock*",
    "std::mutex::*lock*", "std::*_mutex::*lock*", "std::__1::*mutex*::*lock*",
    "std::__timed_mutex_impl::*", "std::lock", "std::try_lock",
    "std::*lock_guard::*", "std::*unique_lock::*", "std::*shared_lock::*", "std::*scoped_lock::*",
    "absl::*Mutex::*ock*", "absl::*MutexLock*::*", "absl::*base_internal::SpinLock::*",
    "absl::*base_internal::SpinLockHolder::*",
    "boost::*mutex::*lock*", "folly::SharedMutexImpl::*", "folly::*Lock::*lock*",
    "folly::detail::distributed_mutex::*", "tbb::*mutex::*lock*", "g_mutex_*lock*",
    "std::sys*::Mutex::*", "std::sys*::MovableMutex::*", "std::sys*::RwLock::*",
    "std::sys*::MovableRwLock::*", "std::*::Reentrant*::*lock",
    "std::sync::*Mutex::*lock", "std::sync::*RwLock::*read", "std::sync::*RwLock::*write",
    "std::sync::*Guard::drop", "std::sync::*mutex::*::drop", "std::sync::*rwlock::*::drop",
    "parking_lot::raw_mutex::*", "parking_lot::raw_rwlock::*", "parking_lot::raw_fair_mutex::*",
    "lock_api::*::*lock", "lock_api::rwlock::*::read", "lock_api::rwlock::*::write",
    "lock_api::*::drop",
    "sync.(*Mutex).*", "sync.(*RWMutex).*", "internal/sync.(*Mutex).*", NULL,
};

static const char *const allocators[] = {
    "malloc", "calloc", "realloc", "reallocarray", "free", "cfree", "free_sized",
    "free_aligned_sized", "memalign", "posix_memalign", "aligned_alloc", "valloc", "pvalloc",
    "malloc_usable_size", "malloc_trim", "operator new*", "operator delete*",
    /* glibc */
    "__libc_malloc*", "__libc_calloc*", "__libc_realloc*", "__libc_free", "__libc_memalign",
    "__libc_valloc", "__libc_pvalloc", "__posix_memalign", "_int_malloc", "_int_free*",
    "_int_realloc", "_int_memalign", "_mid_memalign", "sysmalloc*", "malloc_consolidate",
    "munmap_chunk", "mremap_chunk", "unlink_chunk",
    /* jemalloc, also as Rust and Redis build it */
    "mallocx", "rallocx", "xallocx", "dallocx", "sdallocx", "nallocx", "je_*", "_rjem_*",
    "malloc_default", "free_default", "sdallocx_default", "sdallocx_noflags", "imalloc*",
    "do_rallocx", "tikv_jemallocator::*", "jemallocator::*", "fallbackNewImpl",
    "newImpl", "fallback_impl", "sizedDeleteImpl", "libjemalloc*.so*",
    /* tcmalloc */
    "tc_malloc*", "tc_calloc", "tc_realloc", "tc_free*", "tc_cfree", "tc_memalign",
    "tc_posix_memalign", "tc_valloc", "tc_pvalloc", "tc_new*", "tc_delete*", "tcmalloc::*",
    "TCMallocInternal*", "TCMalloc_*", "MallocHook::*", "libtcmalloc*.so*",
    /* mimalloc */
    "mi_malloc*", "mi_calloc*", "mi_zalloc*", "mi_realloc*", "mi_free*", "mi_new*", "mi_heap_*",
    "mi_posix_memalign", "mi_memalign", "mi_aligned_alloc", "_mi_malloc_generic",
    "mi_strdup", "mi_strndup", "mi_rezalloc*", "mi_recalloc*", "mi_theap_*", "_mi_theap_*",
    "mi_valloc", "mi_pvalloc", "mi_try_new*", "mimalloc::MiMalloc::*",
    "_mi_free_generic", "_mi_heap_*", "_mi_page_*", "libmimalloc*.so*",
    /* Rust */
    "*__rust_alloc*", "*__rust_dealloc", "*__rust_realloc", "*__rdl_*alloc*", "*__rg_*alloc*",
    "alloc::alloc::*", "std::alloc::*", "std::sys*::alloc::*",
    /* Go */
    "runtime.mallocgc*", "runtime.newobject", "runtime.newarray", NULL,
};

static const char *const storage[] = {
    "std::*allocator::*allocate*", "std::*allocator_traits::*allocate*",
    "__gnu_cxx::*allocator::*allocate", "__gnu_cxx::__alloc_traits::*allocate",
    "std::*__libcpp_*allocate*", "std::*__libcpp_operator_*", "std::*__allocate_at_least",
    "std::pmr::*::*allocate", "alloc::raw_vec::*", NULL,
};

static const char *const language[] = {
    "runtime.*", "runtime/internal/*", "internal/runtime/*", "gcWriteBarrier*",
    "__cxa_*", "_Unwind_*", "__gxx_personality_v0", "__dynamic_cast", "__cxxabiv1::*",
    "__tls_get_addr*", "_dl_runtime_resolve*", "_dl_fixup", "*pthread_once*", "std::call_once",
    "std::*allocator_traits::*", "std::*allocator::*", "__gnu_cxx::*allocator::*",
    "core::ptr::drop_in_place", "core::ptr::drop_glue", "core::mem::drop", "core::panicking::*",
    "std::sync::once::*", "std::sys*::Once::*",
    NULL,
};

static const char *const containers[] = {
    "std::*vector::*", "std::_Vector_base::*", "std::_Bvector_base::*", "std::*deque::*",
    "std::_Deque_base::*", "std::*list::*", "std::*list_base::*", "std::*_List_base::*",
    "std::*map::*", "std::*set::*", "std::_Rb_tree::*", "std::_Hashtable::*",
    "std::__detail::_Hashtable_alloc::*", "std::__detail::_Map_base::*", "std::__detail::_Insert*",
    "std::__detail::_AllocNode::*", "std::*basic_string::*", "std::string::*", "std::pair::pair",
    "std::*make_unique*", "std::*make_shared*", "std::*allocate_shared*", "std::*shared_ptr::*",
    "std::__shared_count::*", "std::_Sp_counted_*", "std::__allocate_guarded",
    "std::__allocated_ptr::*", "std::*unique_ptr::*", "std::*default_delete::*",
    "std::_Construct", "std::_Destroy*", "std::construct_at", "std::destroy_at",
    "std::__1::__tree::*", "std::__1::__hash_table::*", "std::__1::__split_buffer::*",
    "alloc::*", "hashbrown::*", "std::collections::*", "core::iter::traits::*::collect",
    "T::from_elem", "T::to_vec", "T::to_string", "u8::from_elem", NULL,
};
/* clang-format on */

/* The first list that matches decides. */
static const struct {
    const char *const *rules;
    enum runtime_frame kind;
} lists[] = {
    {parking, RUNTIME_PARKING},      {waits, RUNTIME_WAIT},      {locks, RUNTIME_LOCK},
    {allocators, RUNTIME_ALLOCATOR}, {storage, RUNTIME_STORAGE}, {language, RUNTIME_LANGUAGE},
    {containers, RUNTIME_CONTAINER},
};

enum { NAME_LIMIT = 256 };

static bool rule_matches(const char *rule, const char *name)
{
    const char *after_star = NULL;
    const char *retry = NULL;
    while (*name != '\0') {
        if (*rule == '*') {
            after_star = ++rule;
            retry = name;
        } else if (*rule == *name) {
            rule++;
            name++;
        } else if (after_star != NULL) {
            rule = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
    return rule[strspn(rule, "*")] == '\0';
}

/* A rule that starts with '*' allows for a prefix such as "___", not for any namespace. */
static bool rule_applies(const char *rule, const char *name)
{
    if (*rule != '*')
        return *rule == *name && rule_matches(rule, name);
    if (text_starts_with(name, "__rustc"))
        return rule_matches(rule, name);
    for (size_t skip = strspn(name, "_") + 1; skip-- > 0;)
        if (rule_matches(rule + 1, name + skip))
            return true;
    return false;
}

/* The end of the <…> that opens at `at`, or of the name. */
static const char *skip_arguments(const char *at)
{
    for (int depth = 0; *at != '\0'; at++) {
        depth += (*at == '<') - (*at == '>' && at[-1] != '-');
        if (depth == 0)
            return at + 1;
    }
    return at;
}

/* "void a::B<int>::f(int)" gives "a::B::f", and Rust's "<a::B<T> as c::D>::f" does too. */
static void simplify(const char *name, char simple[static NAME_LIMIT])
{
    const char *after_trait = *name == '<' ? skip_arguments(name) : NULL;
    const char *at = name + (after_trait != NULL);
    size_t length = 0;
    if (text_starts_with(at, "__GI_"))
        at += strlen("__GI_");
    while (*at != '\0' && *at != '@' && length + 1 < NAME_LIMIT) {
        bool is_operator = length >= 8 && memcmp(simple + length - 8, "operator", 8) == 0;
        if (after_trait != NULL && (at + 1 >= after_trait || text_starts_with(at, " as "))) {
            at = after_trait;
            after_trait = NULL;
        } else if (*at == '<' && !is_operator) {
            length -= length >= 2 && simple[length - 1] == ':' ? 2 : 0; /* Rust's f::<T>. */
            at = skip_arguments(at);
        } else if (*at == '(' && length > 0 && !strchr(".:", simple[length - 1]) && !is_operator) {
            break;
        } else if (*at == ' ' && !is_operator && memchr(simple, '(', length) == NULL) {
            length = 0; /* That was the return type. */
            at++;
        } else {
            simple[length++] = *at++;
        }
    }
    simple[length] = '\0';
}

/* Removes the marks of a compiler's copy, and the hash of a Rust symbol. */
static void trim_suffixes(char *simple)
{
    static const char *const suffixes[] = {".cold", ".part.", ".isra.", ".constprop.", ".llvm."};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *suffix = strstr(simple, suffixes[i]);
        if (suffix != NULL)
            *suffix = '\0';
    }
    char *hash = strrchr(simple, ':');
    if (hash != NULL && hash > simple && text_starts_with(hash, ":h") &&
        strspn(hash + 2, "0123456789abcdef") == 16)
        hash[-1] = '\0';
}

enum runtime_frame runtime_frame_kind(const char *name)
{
    char simple[NAME_LIMIT];
    simplify(name, simple);
    trim_suffixes(simple);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const char *const *rule = lists[i].rules; *rule != NULL; rule++)
            if (rule_applies(*rule, simple))
                return lists[i].kind;
    return RUNTIME_NONE;
}

bool runtime_is_system_file(const char *path)
{
    static const char *const files[] = {
        "libc.so*",  "libc-*.so",   "libpthread*", "ld-*.so*",    "libstdc++.so*", "libc++*.so*",
        "libgcc_s*", "libstd-*.so", "libabsl_*",   "linux-vdso*", "[vdso]",        "[kernel*",
    };
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (rule_matches(files[i], slash ? slash + 1 : path))
            return true;
    return false;
}

bool runtime_stack_is_lock(const char *const *names, size_t count)
{
    bool in_lock = false;
    for (size_t i = 0; i < count; i++) {
        enum runtime_frame kind = runtime_frame_kind(names[i]);
        /* Abseil waits for a condition inside its lock functions. Elsewhere a lock below a wait
         * is a real one, as when a condition variable takes its mutex back. */
        if (kind == RUNTIME_WAIT)
            return in_lock && !text_starts_with(names[i], "absl::");
        if (kind == RUNTIME_LOCK)
            in_lock = true;
        else if (kind != RUNTIME_PARKING && !runtime_is_system_file(names[i]))
            break;
    }
    return in_lock;
}
