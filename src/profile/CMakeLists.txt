pkg_check_modules(PROFILE_LIBRARIES REQUIRED IMPORTED_TARGET libdeflate libpcre2-8)
sonde_module(profile sonde_base PkgConfig::PROFILE_LIBRARIES)
