# What `cmake --install` and the .deb hold: the program, libqcast.so and its headers.

set(folders base quant ir formats targets kernels data calibrate evaluate rewrite improve report
            pipeline)
list(TRANSFORM folders PREPEND qcast_ OUTPUT_VARIABLE libraries)

# One shared library, so that its users need no headers but Abseil's.
add_library(qcast SHARED)
foreach(library ${libraries})
  target_sources(qcast PRIVATE $<TARGET_OBJECTS:${library}>)
endforeach()
target_link_libraries(qcast PRIVATE qcast_pipeline
                            INTERFACE absl::status absl::statusor absl::strings
                                      absl::str_format)
target_compile_features(qcast INTERFACE cxx_std_20)
target_include_directories(qcast INTERFACE $<INSTALL_INTERFACE:include>
                                           $<INSTALL_INTERFACE:include/qcast>)
set_target_properties(qcast PROPERTIES VERSION ${PROJECT_VERSION}
                                       SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
add_dependencies(product qcast)

install(TARGETS quantize DESTINATION bin)
install(TARGETS qcast EXPORT qcast DESTINATION lib)
if(TARGET qcast_cuda)
  install(TARGETS qcast_cuda DESTINATION lib)
endif()
# The API's headers, and those that they include.
function(install_header header)
  get_property(is_installed GLOBAL PROPERTY installed/${header})
  if(is_installed OR NOT EXISTS ${PROJECT_SOURCE_DIR}/${header})
    return()
  endif()
  set_property(GLOBAL PROPERTY installed/${header} TRUE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION include/qcast/${folder})
  file(STRINGS ${header} includes REGEX "^#include \"")
  list(TRANSFORM includes REPLACE ".*\"(.+)\".*" "\\1")
  foreach(included ${includes})
    install_header(${included})
  endforeach()
endfunction()
foreach(name c_array json options pipeline placement report)
  install_header(pipeline/${name}.h)
endforeach()
install_header(base/interrupt.h)
install(DIRECTORY docs DESTINATION share/doc/qcast)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/qcast)
install(FILES LICENSE DESTINATION share/doc/qcast RENAME copyright)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(qcast-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT qcast NAMESPACE qcast:: FILE qcast-targets.cmake DESTINATION lib/cmake/qcast)
install(FILES cmake/qcast-config.cmake ${PROJECT_BINARY_DIR}/qcast-config-version.cmake
        DESTINATION lib/cmake/qcast)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The qcast project")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libabsl-dev")
include(CPack)
