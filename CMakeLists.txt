cmake_minimum_required(VERSION 3.20)
project(qcast VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Quantizes .tflite models for LiteRT")

option(QCAST_BUILD_TESTS "Build the C++ tests" ON)
option(QCAST_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)
option(QCAST_SANITIZE "Build with ASan and UBSan" OFF)
set(QCAST_CUDA AUTO CACHE STRING "Build the GPU back end: ON, OFF, or AUTO where CUDA is found")
option(QCAST_FUZZ "Build the libFuzzer targets; it needs Clang and QCAST_SANITIZE" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
include(cmake/build_time.cmake)

# Without contraction, scalar results do not depend on the instruction set. With traps, GCC
# vectorizes no loop that has a choice in it.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-trapping-math
                    -fno-semantic-interposition -fopenmp-simd)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these falsely for std::optional and std::string.
  add_compile_options(-Wno-maybe-uninitialized -Wno-restrict -Wno-array-bounds
                      -Wno-stringop-overread)
endif()
if(QCAST_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(QCAST_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  set(CMAKE_CXX_FLAGS_DEBUG -g1)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()
if(QCAST_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(absl REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(FlatBuffers REQUIRED)
find_program(FLATC flatc REQUIRED) # This machine's, even in a build for another.
find_package(hwy REQUIRED)
find_package(Iconv REQUIRED)
find_package(JPEG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PNG REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(package libdeflate libexif libpcre2-8 libwebpdemux libxxhash libzip sentencepiece
                sndfile soxr zimg)
  pkg_check_modules(${package} REQUIRED IMPORTED_TARGET ${package})
endforeach()
# oneDNN's own CMake package demands OpenCL, which qcast does not use.
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # All of these have NEON. The kernels keep vectors in arrays, which SVE does not allow, and nor
  # do the pragmas that Highway adds if it can ask the system what the processor has.
  add_compile_definitions(HWY_COMPILE_ONLY_STATIC TOOLCHAIN_MISS_SYS_AUXV_H
                          "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
  add_compile_options(-Wno-psabi)
else()
  # These only lengthen the build.
  set(unused HWY_SSSE3)
  if(hwy_VERSION VERSION_GREATER_EQUAL 1.3)
    string(APPEND unused "|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2")
  endif()
  add_compile_definitions("HWY_DISABLED_TARGETS=(${unused})")
endif()

# Makes the library qcast_FOLDER from every source file in FOLDER. Each links
# only the one before it, so dependencies point one way.
function(qcast_library folder)
  cmake_parse_arguments(ARG "" "" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/(kernels/cuda/[^/]+|cli/main.cc)$") # Targets of their own.
  add_library(qcast_${folder} STATIC ${sources})
  foreach(source ${sources})
    # With Highway a file includes itself. SentencePiece has an absl::string_view of its own.
    file(STRINGS ${source} apart REGEX "^#include .(hwy/foreach_target|sentencepiece_processor).h")
    if(apart)
      set_property(SOURCE ${source} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
  target_include_directories(qcast_${folder} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(qcast_${folder} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

set(generated ${PROJECT_BINARY_DIR}/generated)
file(GLOB schemas CONFIGURE_DEPENDS formats/*/*.fbs data/*.fbs)
set(schema_headers litertlm metadata options tflite tflite_bfbs)
list(TRANSFORM schema_headers REPLACE "(.+)" "${generated}/\\1_generated.h")
add_custom_command(
  OUTPUT ${schema_headers}
  COMMAND ${FLATC} --cpp --scoped-enums --bfbs-gen-embed -b --schema
          --no-warnings -o ${generated} ${schemas}
  DEPENDS ${schemas})

# The built-in targets, as the entries of a map from name to text.
file(GLOB profiles CONFIGURE_DEPENDS targets/profiles/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profiles})
foreach(profile ${profiles})
  cmake_path(GET profile STEM name)
  file(READ ${profile} text)
  string(APPEND profile_entries "{\"${name}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/target_profiles.inc CONTENT "@profile_entries@" @ONLY)

set(json nlohmann_json::nlohmann_json)
qcast_library(base PUBLIC absl::status absl::statusor absl::strings
                          absl::str_format absl::cleanup Threads::Threads
                   PRIVATE PkgConfig::libpcre2-8 ${json} ${CMAKE_DL_LIBS} ${Iconv_LIBRARIES})
qcast_library(quant PUBLIC qcast_base PRIVATE hwy::hwy)
qcast_library(ir PUBLIC qcast_quant PRIVATE PkgConfig::libxxhash)
# Debian's static FlatBuffers cannot go into a shared library.
qcast_library(formats PUBLIC qcast_ir flatbuffers::flatbuffers_shared
                      PRIVATE PkgConfig::libdeflate PkgConfig::libxxhash PkgConfig::libzip)
target_sources(qcast_formats PRIVATE ${schema_headers})
target_include_directories(qcast_formats SYSTEM PUBLIC ${generated})
qcast_library(targets PUBLIC qcast_formats PRIVATE ${json})
qcast_library(kernels PUBLIC qcast_targets
                      PRIVATE hwy::hwy ${DNNL_LIBRARY} ${OpenMP_CXX_LIBRARIES} Eigen3::Eigen)
qcast_library(data PUBLIC qcast_kernels
                   PRIVATE JPEG::JPEG PNG::PNG PkgConfig::libdeflate PkgConfig::libexif
                           PkgConfig::libwebpdemux PkgConfig::libxxhash PkgConfig::libzip
                           PkgConfig::sentencepiece PkgConfig::sndfile PkgConfig::soxr
                           PkgConfig::zimg ${UTF8PROC_LIBRARY} ${json})
qcast_library(calibrate PUBLIC qcast_data PRIVATE hwy::hwy PkgConfig::libxxhash ${json})
qcast_library(evaluate PUBLIC qcast_calibrate PRIVATE hwy::hwy)
qcast_library(rewrite PUBLIC qcast_evaluate PRIVATE ${json})
qcast_library(improve PUBLIC qcast_rewrite PRIVATE Eigen3::Eigen PkgConfig::libxxhash)
qcast_library(report PUBLIC qcast_improve PRIVATE ${json})
qcast_library(pipeline PUBLIC qcast_report PRIVATE ${json})

find_package(CLI11 REQUIRED)
qcast_library(cli PUBLIC qcast_pipeline PRIVATE CLI11::CLI11)
target_compile_definitions(qcast_cli PUBLIC QCAST_VERSION="${PROJECT_VERSION}")
add_executable(quantize cli/main.cc)
target_link_libraries(quantize PRIVATE qcast_cli)
# All that is installed: the program, and the library and the GPU's module where they are built.
add_custom_target(product DEPENDS quantize)

foreach(folder base ir formats targets data rewrite report pipeline cli)
  target_compile_options(qcast_${folder} PRIVATE ${QCAST_COLD})
endforeach()

add_executable(kernel_bench EXCLUDE_FROM_ALL bench/kernels.cc)
target_link_libraries(kernel_bench PRIVATE qcast_pipeline hwy::hwy)

if(QCAST_BUILD_TESTS)
  find_package(GTest REQUIRED)
  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/*.cc)
  # The tests link this stand-in for a GPU, and `quantize` can load it.
  set(test_gpu ${PROJECT_SOURCE_DIR}/tests/gpu/test_gpu.cc)
  list(REMOVE_ITEM test_sources ${test_gpu})
  list(FILTER test_sources EXCLUDE REGEX "/tests/cuda/[^/]+$") # They link cuDNN.
  add_library(qcast_test_gpu SHARED ${test_gpu})
  target_include_directories(qcast_test_gpu PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(qcast_test_gpu PRIVATE -O1) # Even in a debug build: it is the slowest.
  add_executable(qcast_tests ${test_sources})
  target_link_libraries(qcast_tests PRIVATE qcast_pipeline qcast_test_gpu hwy::hwy
                                            GTest::gtest_main)
  target_compile_definitions(qcast_tests PRIVATE QCAST_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_options(qcast_tests PRIVATE -O0)
  enable_testing()
  add_test(NAME qcast_tests COMMAND qcast_tests)
endif()

if(QCAST_CUDA)
  add_subdirectory(kernels/cuda)
endif()

# scripts/python-env leaves this file once .venv is whole. Python has no sanitizer's runtime.
file(GLOB python_env CONFIGURE_DEPENDS .venv/requirements.txt)
if(SKBUILD OR (python_env AND NOT QCAST_SANITIZE AND NOT CMAKE_CROSSCOMPILING))
  add_subdirectory(python)
endif()
if(NOT SKBUILD AND NOT QCAST_SANITIZE)
  include(cmake/install.cmake)
endif()
if(QCAST_BUILD_TESTS OR QCAST_FUZZ)
  add_subdirectory(fuzz)
endif()
