# What ./run builds: all that `cmake --install` lays out, and the generator programs that other builds
# take through EXTATTN_GENERATORS_DIR. It leaves out the tests, the examples and the benchmarks.
get_directory_property(generators DIRECTORY generators BUILDSYSTEM_TARGETS)
list(FILTER generators INCLUDE REGEX "_generator$")

add_custom_target(extattn_product ALL)
foreach (part IN ITEMS extattn extattn_shared extattn_onnx extattn_command extattn_installed_command ${generators})
    if (TARGET ${part})
        add_dependencies(extattn_product ${part})
    endif ()
endforeach ()
