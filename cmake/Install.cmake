# What `cmake --install` and CPack ship. The two halves find each other through bin/ and lib/,
# so those names are fixed, and nothing records the prefix: the tree can be moved.
include(CMakePackageConfigHelpers)

add_library(sonde::sonde ALIAS sonde_agent)
set_target_properties(sonde_agent PROPERTIES EXPORT_NAME sonde)
target_include_directories(sonde_agent INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
if(NOT PROJECT_IS_TOP_LEVEL)
  # Whatever links the library will start the program.
  add_dependencies(sonde_agent sonde_program)
endif()

install(TARGETS sonde_program RUNTIME DESTINATION bin)
install(TARGETS sonde_probe RUNTIME DESTINATION lib/sonde)
install(TARGETS sonde_late_agent LIBRARY DESTINATION lib/sonde)
install(TARGETS sonde_agent EXPORT sonde LIBRARY DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
install(FILES README.md DESTINATION share/doc/sonde)
install(DIRECTORY docs examples DESTINATION share/doc/sonde)
install(FILES packaging/sonde.bash DESTINATION share/bash-completion/completions RENAME sonde)
install(FILES packaging/sonde.zsh DESTINATION share/zsh/site-functions RENAME _sonde)

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  set(manual ${PROJECT_BINARY_DIR}/man)
  add_custom_command(OUTPUT ${manual}/man1/sonde.1
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${manual}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${manual}/man1 ${manual}/man3
    COMMAND sonde_program manual ${PROJECT_SOURCE_DIR}/include/sonde.h ${manual}
    DEPENDS sonde_program include/sonde.h
    COMMENT "Writing the manual pages" VERBATIM)
  add_custom_target(sonde_manual ALL DEPENDS ${manual}/man1/sonde.1)
  install(DIRECTORY ${manual} DESTINATION share)
endif()

configure_file(packaging/sonde.pc.in sonde.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sonde.pc DESTINATION lib/pkgconfig)

# Every later release keeps this one's functions, so any newer version will do.
write_basic_package_version_file(sonde-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/sonde-config-version.cmake DESTINATION lib/cmake/sonde)
install(EXPORT sonde NAMESPACE sonde:: FILE sonde-targets.cmake DESTINATION lib/cmake/sonde)
install(FILES packaging/sonde-config.cmake DESTINATION lib/cmake/sonde)

if(PROJECT_IS_TOP_LEVEL)
  include(packaging/Packages.cmake)
endif()
