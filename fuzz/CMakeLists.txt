# A program for each *_target.cc, which scripts/fuzz builds and runs. Any other
# build has only their objects, so that the compiler and the linter see them.
file(GLOB targets CONFIGURE_DEPENDS *_target.cc)
add_library(qcast_fuzz OBJECT support.cc)
target_link_libraries(qcast_fuzz PUBLIC qcast_pipeline)
set_target_properties(qcast_fuzz PROPERTIES UNITY_BUILD OFF) # Each defines the same entry point.
target_compile_definitions(qcast_fuzz PUBLIC QCAST_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
if(NOT QCAST_FUZZ)
  target_sources(qcast_fuzz PRIVATE ${targets} model_mutator.cc)
  target_compile_options(qcast_fuzz PRIVATE -O0)
  return()
endif()

foreach(source ${targets})
  string(REGEX REPLACE ".*/(.+)_target.cc" "fuzz_\\1" program ${source})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE qcast_fuzz)
  target_link_options(${program} PRIVATE -fsanitize=fuzzer)
endforeach()
target_sources(fuzz_model PRIVATE model_mutator.cc)
