# A port's files are named after its processor. Those named any_* are part of every port.
file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_SYSTEM_PROCESSOR}_*.c any_*.c)
add_library(sonde_arch STATIC ${sources})
target_link_libraries(sonde_arch PUBLIC sonde_tool_flags)
sonde_check_links(sonde_arch)
