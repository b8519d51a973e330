# What keeps the build short: a compiler cache, precompiled headers, and less
# optimization where a job spends no time.

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without the sloppiness, ccache passes over files that use a precompiled header.
  set(settings CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1 CCACHE_PCH_EXTSUM=1)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # Another checkout then shares this one's objects. Clang's precompiled
    # headers cannot be shared, since they hold absolute paths.
    list(APPEND settings CCACHE_BASEDIR=${PROJECT_SOURCE_DIR})
  else()
    add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  endif()
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env ${settings} ${CCACHE})
endif()

# The hot loops are vector code already, and -O3 only slows the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(QCAST_HOT "")
set(QCAST_COLD $<$<CONFIG:Release>:-O1>)
set(QCAST_UNOPTIMIZED -O0 -fPIC) # For a program, whose -fPIE would not match the header.

# Otherwise CMake marks the precompiled headers as the system's, without warnings.
set(CMAKE_PCH_PROLOGUE "")
file(CONFIGURE OUTPUT empty.cc CONTENT "")

# qcast_precompile(HEADER LEVEL NAME...) compiles the targets qcast_NAME at one of
# the levels above, with cmake/precompiled/HEADER.h. Each level needs its own copy.
function(qcast_precompile header level)
  string(TOLOWER precompiled_${header}_${level} owner)
  add_library(${owner} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cc)
  set_target_properties(${owner} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(${owner} PRIVATE absl::status)
  target_include_directories(${owner} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${owner} PRIVATE ${QCAST_${level}})
  target_precompile_headers(${owner} PRIVATE <cmake/precompiled/${header}.h>)
  # ccache then hashes this checksum for each file, and not GCC's 120 MB.
  set(binary ${PROJECT_BINARY_DIR}/CMakeFiles/${owner}.dir/cmake_pch.hxx${CMAKE_PCH_EXTENSION})
  add_custom_command(OUTPUT ${binary}.sum COMMAND cksum < ${binary} > ${binary}.sum
                     DEPENDS ${binary})
  add_custom_target(${owner}_sum DEPENDS ${binary}.sum)
  add_dependencies(${owner}_sum ${owner})
  foreach(name ${ARGN})
    add_dependencies(qcast_${name} ${owner}_sum)
    target_compile_options(qcast_${name} PRIVATE ${QCAST_${level}})
    target_precompile_headers(qcast_${name} REUSE_FROM ${owner})
  endforeach()
endfunction()
