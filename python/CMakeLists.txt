find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(extattn_python NOMINSIZE NB_SUPPRESS_WARNINGS
    bindings/arrays.cpp bindings/classifier.cpp bindings/model_reader.cpp bindings/module.cpp bindings/operator.cpp)
target_link_libraries(extattn_python PRIVATE extattn::extattn extattn_options)
target_link_options(extattn_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(extattn_python PROPERTIES OUTPUT_NAME _native)
extattn_compile_together(extattn_python)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

if (TARGET extattn_onnx)
    add_dependencies(extattn_python extattn_onnx)
    if (SKBUILD)
        install(TARGETS extattn_onnx LIBRARY DESTINATION extattn/onnx)
    else ()
        set_target_properties(extattn_onnx PROPERTIES
            LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/extattn/onnx")
    endif ()
endif ()

if (SKBUILD)
    install(TARGETS extattn_python LIBRARY DESTINATION extattn)
    install(FILES ../models/imagenet.safetensors ../models/cifar10.safetensors ../models/LICENSE-imagenet
        DESTINATION extattn)
    # What the tools `generate`, `tune` and `build-openvino` compile, and check against.
    install(DIRECTORY ../cmake ../generators ../plugins ../runtime DESTINATION extattn/sources)
    install(FILES ../tests/reference.py DESTINATION extattn/sources/tests)
    install(FILES ../tests/support/guarded.h DESTINATION extattn/sources/tests/support)
else ()
    # Beside the sources, so that PYTHONPATH=python gives the whole package.
    set_target_properties(extattn_python PROPERTIES
        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/extattn")
endif ()
