# What `cmake --install` and CPack lay out. Every path in it is relative, so the prefix can move.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/extattn")
set(data_dir share/extattn)

install(TARGETS extattn EXPORT extattn INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
if (TARGET extattn_shared)
    install(TARGETS extattn_shared EXPORT extattn INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
endif ()
if (TARGET extattn_onnx)
    install(TARGETS extattn_onnx EXPORT extattn)
endif ()
install(FILES runtime/include/extattn/extattn.h runtime/include/extattn/extattn.hpp
    DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/extattn")
install(FILES CHANGELOG.md LICENSE THIRD_PARTY_NOTICES.md TYPE DOC)
if (EXTATTN_BUILD_CLASSIFIER)
    install(FILES runtime/include/extattn/classifier.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/extattn")
    install(FILES models/imagenet.safetensors models/cifar10.safetensors models/LICENSE-imagenet
        DESTINATION ${data_dir})
endif ()
if (EXTATTN_BUILD_COMMAND)
    install(PROGRAMS "$<TARGET_FILE:extattn_installed_command>" DESTINATION bin RENAME extattn)
endif ()
# extattn_add_operator() compiles these.
install(DIRECTORY cmake generators runtime DESTINATION ${data_dir})

install(EXPORT extattn NAMESPACE extattn:: FILE extattn-targets.cmake DESTINATION "${package_dir}")
configure_package_config_file(cmake/extattn-config.cmake.in extattn-config.cmake
    INSTALL_DESTINATION "${package_dir}" PATH_VARS data_dir)
write_basic_package_version_file(extattn-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/extattn-config.cmake" "${PROJECT_BINARY_DIR}/extattn-config-version.cmake"
    DESTINATION "${package_dir}")

file(RELATIVE_PATH pc_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
file(RELATIVE_PATH pc_includedir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
set(pc_private ${extattn_cxx_libraries} ${CMAKE_DL_LIBS})
list(TRANSFORM pc_private PREPEND -l)
if (extattn_has_pool)
    list(PREPEND pc_private ${CMAKE_THREAD_LIBS_INIT})
endif ()
list(JOIN pc_private " " pc_private)
configure_file(cmake/extattn.pc.in extattn.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/extattn.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if (PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR TGZ)
    set(CPACK_SYSTEM_NAME ${extattn_triple})
    include(CPack)
endif ()
