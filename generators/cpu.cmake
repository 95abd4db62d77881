# Compiles the CPU's kernels that the planner chose, and writes their tables.
include("${CMAKE_CURRENT_LIST_DIR}/generate.cmake")

extattn_compile_cpu_kernels()
foreach (header IN ITEMS kernel_table.h kernel_targets.h)
    configure_file("${CMAKE_CURRENT_LIST_DIR}/${header}.in" "${output_dir}/${header}" @ONLY)
endforeach ()
