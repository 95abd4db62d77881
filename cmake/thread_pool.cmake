# The library's pool is Eigen's. It is only headers, so a cross build takes them from the host.
set(extattn_has_pool FALSE)
if (NOT extattn_arch STREQUAL "hexagon")
    find_path(EXTATTN_EIGEN_DIR unsupported/Eigen/CXX11/ThreadPool
        PATHS /usr/include /usr/local/include PATH_SUFFIXES eigen3 CMAKE_FIND_ROOT_PATH_BOTH)
    if (EXTATTN_EIGEN_DIR)
        set(extattn_has_pool TRUE)
        find_package(Threads REQUIRED)
    elseif (CMAKE_CROSSCOMPILING OR APPLE)
        message(NOTICE "extattn: found no Eigen, so a call uses one thread unless the application supplies a pool")
    else ()
        message(FATAL_ERROR "extattn needs Eigen's headers. On Debian or Ubuntu: sudo apt-get install libeigen3-dev")
    endif ()
endif ()

function(extattn_add_pool target runtime_dir)
    target_sources(${target} PRIVATE "${runtime_dir}/threads/shared_pool.cpp")
    # Under another name, this Eigen cannot be mixed up with an application's.
    set_source_files_properties("${runtime_dir}/threads/shared_pool.cpp" PROPERTIES
        COMPILE_OPTIONS "-fexceptions;-isystem${EXTATTN_EIGEN_DIR}"
        COMPILE_DEFINITIONS "Eigen=extattn_eigen;EIGEN_MPL2_ONLY;EIGEN_NO_DEBUG")
    target_link_libraries(${target} PRIVATE Threads::Threads)
endfunction()
