#include "unit.h"

#include "profile/runtime_frames.h"

TEST(names_are_known_in_every_spelling)
{
    static const struct {
        const char *name;
        enum runtime_frame kind;
    } cases[] = {
        {"__GI___libc_malloc", RUNTIME_ALLOCATOR},
        {"malloc@GLIBC_2.2.5", RUNTIME_ALLOCATOR},
        {"_int_free.part.0", RUNTIME_ALLOCATOR},
        {"operator new[](unsigned long, std::nothrow_t const&)", RUNTIME_ALLOCATOR},
        {"libjemalloc.so.2+0x22045", RUNTIME_ALLOCATOR},
        {"__rustc::__rust_alloc_zeroed", RUNTIME_ALLOCATOR},
        {"__rustc[5224e6b81cd82a8f]::__rdl_alloc", RUNTIME_ALLOCATOR},
        {"<alloc::alloc::Global as core::alloc::Allocator>::allocate", RUNTIME_ALLOCATOR},
        {"std::__new_allocator<std::pair<int, long> >::allocate", RUNTIME_STORAGE},
        {"alloc::raw_vec::RawVec<T,A>::grow_one::h0123456789abcdef", RUNTIME_STORAGE},
        {"<alloc::raw_vec::RawVec<fn() -> u8>>::grow_one", RUNTIME_STORAGE},
        {"void std::vector<int>::_M_realloc_insert<int>(int*, int&&)", RUNTIME_CONTAINER},
        {"___pthread_mutex_lock", RUNTIME_LOCK},
        {"absl::debian3::Mutex::LockSlowLoop", RUNTIME_LOCK},
        {"<std::sys::sync::mutex::futex::Mutex>::lock_contended", RUNTIME_LOCK},
        {"std::sys::unix::locks::futex_rwlock::RwLock::write_contended", RUNTIME_LOCK},
        {"sync.(*Mutex).Unlock", RUNTIME_LOCK},
        {"std::sync::poison::condvar::Condvar::wait<bool>", RUNTIME_WAIT},
        {"<std::thread::thread::Thread>::park_timeout", RUNTIME_WAIT},
        {"runtime.(*mheap).alloc", RUNTIME_LANGUAGE},
        {"Pool::free", RUNTIME_NONE},
        {"zmalloc", RUNTIME_NONE},
        {"free_list", RUNTIME_NONE},
        {"my_pthread_mutex_lock", RUNTIME_NONE},
        {"Arena::operator new(unsigned long)", RUNTIME_NONE},
        {"(anonymous namespace)::work(int)", RUNTIME_NONE},
        {"runtime/pprof.Do", RUNTIME_NONE},
        {"std::sort<int*>", RUNTIME_NONE},
        {"", RUNTIME_NONE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (runtime_frame_kind(cases[i].name) != cases[i].kind)
            fail_msg("%s: %d, not %d", cases[i].name, runtime_frame_kind(cases[i].name),
                     cases[i].kind);
}

#define IS_LOCK(...)                                                                               \
    runtime_stack_is_lock((const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})))

TEST(a_futex_wait_is_for_a_lock_only_under_a_lock_function)
{
    assert_true(IS_LOCK("std::sys::pal::unix::futex::futex_wait",
                        "std::sys::sync::mutex::futex::Mutex::lock_contended", "app::work"));
    assert_true(IS_LOCK("std::sys::sync::mutex::futex::Mutex::lock_contended",
                        "std::sys::sync::condvar::futex::Condvar::wait", "app::work"));
    assert_true(IS_LOCK("parking_lot_core::parking_lot::park",
                        "parking_lot::raw_mutex::RawMutex::lock_slow"));
    assert_true(IS_LOCK("libabsl_synchronization.so+0x4c10", "AbslInternalPerThreadSemWait_debian3",
                        "absl::debian3::Mutex::Block", "absl::debian3::Mutex::LockSlow", "main"));

    assert_false(IS_LOCK("std::sys::pal::unix::futex::futex_wait",
                         "std::sys::sync::condvar::futex::Condvar::wait", "app::idle"));
    assert_false(IS_LOCK("std::thread::Thread::park", "std::sync::mpmc::list::Channel<T>::recv"));
    assert_false(IS_LOCK("parking_lot_core::parking_lot::park",
                         "parking_lot::condvar::Condvar::wait_until_internal"));
    assert_false(IS_LOCK("absl::Mutex::DecrementSynchSem", "absl::CondVar::WaitCommon"));
    assert_false(IS_LOCK("absl::Mutex::Block", "absl::Mutex::LockSlowLoop", "absl::Mutex::LockWhen",
                         "Pool::WorkLoop"));
    assert_false(IS_LOCK("syscall", "Pool::wait_for_work", "pthread_mutex_lock"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_known_in_every_spelling),
        cmocka_unit_test(a_futex_wait_is_for_a_lock_only_under_a_lock_function),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
