# The C examples, against an installed Edgewise:
#
#     cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=$HOME/.local && cmake --build build-examples
cmake_minimum_required(VERSION 3.19)
project(edgewise_examples C)

find_package(edgewise 0.2 REQUIRED)

foreach(name spmm predict train)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} edgewise::edgewise)
endforeach()
