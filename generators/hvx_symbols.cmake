include_guard(GLOBAL)

# Even with no runtime, Halide adds weak functions that lock a vector unit, and that would print. This
# gives the command that points a kernel's object at runtime/hexagon/hvx_lock.cpp instead.
function(extattn_rename_hvx_symbols command prefix)
    find_program(LLVM_OBJCOPY NAMES llvm-objcopy llvm-objcopy-19 hexagon-llvm-objcopy
        HINTS "$ENV{HEXAGON_TOOLS_ROOT}/Tools/bin" NO_CMAKE_FIND_ROOT_PATH REQUIRED)
    set(renames error string_to_string msan_annotate_memory_is_initialized)
    list(TRANSFORM renames APPEND "=${prefix}_unreported")
    list(APPEND renames qurt_hvx_lock=${prefix}_kernel_lock
        qurt_hvx_unlock_as_destructor=${prefix}_kernel_unlock)
    list(TRANSFORM renames PREPEND "--redefine-sym=halide_")
    set(${command} "${LLVM_OBJCOPY}" ${renames} PARENT_SCOPE)
endfunction()
