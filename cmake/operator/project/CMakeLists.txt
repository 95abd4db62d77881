# One operator, for `python -m extattn generate`, and the program that tries it, for `tune`.
cmake_minimum_required(VERSION 4.4)
project(extattn_operator LANGUAGES C CXX)

include(../../extattn_add_operator.cmake)
extattn_add_operator(${EXTATTN_REQUEST})

list(GET EXTATTN_REQUEST 0 operator)
if (EXTATTN_TRIAL_SOURCE)
    add_executable(run_trial "${EXTATTN_TRIAL_SOURCE}")
    target_compile_features(run_trial PRIVATE cxx_std_23)
    target_compile_options(run_trial PRIVATE -O2)
    target_include_directories(run_trial PRIVATE ../../.. ../../../runtime/include)
    target_link_libraries(run_trial PRIVATE ${operator})
    set_target_properties(run_trial PROPERTIES CXX_SCAN_FOR_MODULES OFF)
    if ("cuda" IN_LIST EXTATTN_REQUEST)
        target_compile_definitions(run_trial PRIVATE EXTATTN_TRIAL_ON_GPU)
    endif ()
    # It then needs nothing of an emulator's or a runner's system.
    if (CMAKE_CROSSCOMPILING AND NOT ANDROID)
        target_link_options(run_trial PRIVATE -static)
    endif ()
endif ()
