# The generators alone, which a cross build makes with the host's compiler.
cmake_minimum_required(VERSION 4.4)
project(extattn_generators LANGUAGES C CXX)

include(../find_halide.cmake)
include(../../generators/programs.cmake)
