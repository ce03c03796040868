# A toolchain file for building for arm64 on another processor, from what scripts/arm64-root
# unpacks. scripts/arm64-build uses it.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)

set(SONDE_ARM64_ROOT ${CMAKE_CURRENT_LIST_DIR}/../build/arm64-root CACHE PATH "What scripts/arm64-root made")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES SONDE_ARM64_ROOT)

set(CMAKE_SYSROOT ${SONDE_ARM64_ROOT}/root)
set(CMAKE_C_COMPILER ${SONDE_ARM64_ROOT}/compiler/usr/bin/aarch64-linux-gnu-gcc-12)
set(CMAKE_CXX_COMPILER ${SONDE_ARM64_ROOT}/compiler/usr/bin/aarch64-linux-gnu-g++-12)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)

# Return addresses are signed, as in Debian 13, Fedora and Amazon Linux.
set(CMAKE_C_FLAGS_INIT -mbranch-protection=standard)
set(CMAKE_CXX_FLAGS_INIT -mbranch-protection=standard)
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,-rpath-link,${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig)

find_program(SONDE_QEMU qemu-aarch64)
if(SONDE_QEMU)
  set(CMAKE_CROSSCOMPILING_EMULATOR ${SONDE_QEMU} -cpu max,pauth-impdef=on -L ${CMAKE_SYSROOT})
endif()
