# libqcast_cuda.so, which `quantize` loads when it wants a GPU.

find_package(CUDAToolkit 12 QUIET)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
# cuDNN loads these by itself, and aborts if one is missing. Linked, they fail the loading of the
# module instead. It has to be release 9, which already marks its convolution calls as deprecated.
foreach(part graph ops cnn heuristic engines_precompiled engines_runtime_compiled)
  find_library(CUDNN_${part} libcudnn_${part}.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
  list(APPEND cudnn ${CUDNN_${part}})
endforeach()
if(NOT (CUDAToolkit_FOUND AND TARGET CUDA::cublas AND CUDNN_INCLUDE_DIR) OR cudnn MATCHES NOTFOUND)
  set(needs "The GPU back end needs CUDA 12 or later, and cuDNN 9.")
  if(NOT QCAST_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "${needs} Install them, or set QCAST_CUDA to AUTO or OFF.")
  endif()
  message(NOTICE "${needs} Building without it.")
  return()
endif()

set(QCAST_CUDA_ARCHITECTURES 75 80 90 CACHE STRING "Compute capabilities, in rising order")
# Without contraction, the kernels round as they do in the tests on the host.
set(flags -std=c++17 -O2 -fmad=false --expt-relaxed-constexpr
          -ccbin ${CMAKE_CXX_COMPILER} -Xcompiler=-fPIC -I${PROJECT_SOURCE_DIR})
foreach(capability ${QCAST_CUDA_ARCHITECTURES})
  list(APPEND flags -gencode arch=compute_${capability},code=sm_${capability})
endforeach()
# The driver compiles this for any newer GPU.
list(GET QCAST_CUDA_ARCHITECTURES -1 newest)
list(APPEND flags -gencode arch=compute_${newest},code=compute_${newest})
if(QCAST_WARNINGS_AS_ERRORS)
  list(APPEND flags -Werror all-warnings)
endif()

# One file does not call for CUDA as a language of the whole project, whose
# options are all for the C++ compiler.
set(object ${CMAKE_CURRENT_BINARY_DIR}/launch.o)
add_custom_command(
  OUTPUT ${object}
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${flags} -MD -MF ${object}.d
          -c ${CMAKE_CURRENT_SOURCE_DIR}/launch.cu -o ${object}
  DEPENDS launch.cu
  DEPFILE ${object}.d)

add_library(qcast_cudnn STATIC convolution.cc)
target_include_directories(qcast_cudnn PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(qcast_cudnn SYSTEM PUBLIC ${CUDNN_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(qcast_cudnn PUBLIC ${cudnn})

add_library(qcast_cuda MODULE backend.cc ${object})
target_link_libraries(qcast_cuda PRIVATE qcast_cudnn CUDA::cudart_static CUDA::cublas)
target_link_options(qcast_cuda PRIVATE LINKER:--no-undefined,--no-as-needed)
set_target_properties(qcast_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                            INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(product qcast_cuda)

if(QCAST_BUILD_TESTS)
  add_executable(qcast_cuda_tests ${PROJECT_SOURCE_DIR}/tests/cuda/convolution_test.cc)
  target_link_libraries(qcast_cuda_tests PRIVATE qcast_cudnn qcast_kernels GTest::gtest_main)
  target_compile_options(qcast_cuda_tests PRIVATE -O0)
  set_target_properties(qcast_cuda_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(qcast_tests qcast_cuda_tests)
  add_test(NAME qcast_cuda_tests COMMAND qcast_cuda_tests)
endif()
