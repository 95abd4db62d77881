# The libraries that applications link. The runtime, the kernels and the classifier are joined into one
# object in which only the public headers' functions stay global, so that nothing else can clash with,
# or be replaced by, a symbol of the application's.

set(headers extattn.h)
get_target_property(parts extattn_kernels INTERFACE_LINK_LIBRARIES)
list(FILTER parts INCLUDE REGEX "^extattn_")
list(APPEND parts extattn_runtime)
if (EXTATTN_CUDA AND NOT EXTATTN_FIXED_POINT)
    list(APPEND parts extattn_cuda)
endif ()
if (EXTATTN_BUILD_CLASSIFIER)
    list(APPEND headers classifier.h)
    list(APPEND parts extattn_classifier)
endif ()
list(TRANSFORM headers PREPEND "${PROJECT_SOURCE_DIR}/runtime/include/extattn/")
list(TRANSFORM parts REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(functions "")
foreach (header IN LISTS headers)
    file(READ "${header}" text)
    string(REGEX MATCHALL "extattn_[a-z0-9_]+\\(" found "${text}")
    list(APPEND functions ${found})
endforeach ()
# Each kernel comes with a description of its arguments, which nothing reads. This leaves those out.
# lld would also drop the tables that exceptions need.
set(only_used "")
if (CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    list(TRANSFORM functions REPLACE "(.+)\\(" "--undefined=\\1" OUTPUT_VARIABLE only_used)
    list(APPEND only_used --gc-sections)
endif ()
list(TRANSFORM functions REPLACE "(.+)\\(" "\\1\n")
if (APPLE)
    list(TRANSFORM functions PREPEND _)
endif ()
list(JOIN functions "" functions)
set(exports "${PROJECT_BINARY_DIR}/exports.txt")
file(CONFIGURE OUTPUT "${exports}" CONTENT "${functions}")

if (NOT extattn_linker)
    set(extattn_linker "${CMAKE_LINKER}")
endif ()
set(joined "${PROJECT_BINARY_DIR}/extattn.o")
if (APPLE)
    list(TRANSFORM CMAKE_OSX_ARCHITECTURES PREPEND "-arch;" OUTPUT_VARIABLE platform)
    if (CMAKE_OSX_SYSROOT)
        list(APPEND platform -isysroot "${_CMAKE_OSX_SYSROOT_PATH}")
    endif ()
    # Apple's linker must be told the platform, which the compiler does.
    set(join COMMAND "${CMAKE_CXX_COMPILER}" ${platform} -r -nostdlib -Wl,-all_load
             "-Wl,-exported_symbols_list,${exports}" ${archives} -o "${joined}")
else ()
    # A template's group would otherwise be dropped for the application's copy, which it can no longer call.
    # lld joins Hexagon's attributes end to end, which no linker can read.
    set(join COMMAND ${extattn_linker} -r ${only_used} --whole-archive ${archives} -o "${joined}"
             COMMAND "${CMAKE_OBJCOPY}" "--keep-global-symbols=${exports}" --remove-section=.group
                     --remove-section=.hexagon.attributes "${joined}")
endif ()
add_custom_command(OUTPUT "${joined}" ${join} DEPENDS ${parts} "${exports}" COMMENT "Joining the library" VERBATIM)
add_custom_target(extattn_joined DEPENDS "${joined}")

# What a static link adds. The C driver leaves the C++ library out.
set(extattn_cxx_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER extattn_cxx_libraries INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+.*|m)$")
set(needs ${CMAKE_DL_LIBS})
if (extattn_has_pool)
    list(APPEND needs Threads::Threads)
endif ()

function(extattn_add_library name kind exported)
    add_library(${name} ${kind} "${joined}")
    add_library(extattn::${exported} ALIAS ${name})
    add_dependencies(${name} extattn_joined)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX OUTPUT_NAME extattn EXPORT_NAME ${exported})
    target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>")
    target_link_libraries(${name} PRIVATE ${needs})
endfunction()

extattn_add_library(extattn STATIC extattn)
target_link_libraries(extattn INTERFACE "$<$<LINK_LANGUAGE:C>:${extattn_cxx_libraries}>")
if (NOT EXTATTN_FIXED_POINT)
    extattn_add_library(extattn_shared SHARED shared)
    # A minor version may lengthen the structs.
    set_target_properties(extattn_shared PROPERTIES
        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/shared")
endif ()
