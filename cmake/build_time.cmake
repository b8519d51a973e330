# What keeps the build short: a compiler cache, one translation unit to a
# library, and less optimization where a job spends no time.

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base, another build folder shares this one's objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

# Most of a file's time goes into templates that its neighbours instantiate too.
option(CMAKE_UNITY_BUILD "Compile a library's files together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# The largest unit takes 1.6 GB, so many cores with little memory must not all start.
cmake_host_system_information(RESULT megabytes QUERY TOTAL_PHYSICAL_MEMORY)
math(EXPR jobs "${megabytes} / 2500 + 1")
set_property(GLOBAL PROPERTY JOB_POOLS compile=${jobs})
set(CMAKE_JOB_POOL_COMPILE compile)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Otherwise it collects its garbage again and again in such a unit.
  add_compile_options(--param=ggc-min-heapsize=524288)
endif()

# The hot loops are vector code already, and -O3 only slows the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(QCAST_COLD $<$<CONFIG:Release>:-O1>)
