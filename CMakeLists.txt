cmake_minimum_required(VERSION 3.26)
project(memfit LANGUAGES CXX)

option(MEMFIT_TESTS "Build the C++ tests, under ASan and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

include_directories(src)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(MEMFIT_TESTS)
  add_compile_options(-Werror -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# Where the preloaded libraries and helper programs go inside the wheel.
set(MEMFIT_NATIVE_DIR memfit/_native)

# Adds each folder under `parent` that has a CMakeLists.txt, except those named.
function(memfit_add_topics parent)
  file(GLOB lists CONFIGURE_DEPENDS ${parent}/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    cmake_path(GET folder FILENAME topic)
    if(NOT topic IN_LIST ARGN)
      add_subdirectory(${folder})
    endif()
  endforeach()
endfunction()

add_subdirectory(src/bindings)  # First, since topics link themselves into the extension.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  memfit_add_topics(${PROJECT_SOURCE_DIR}/src bindings)
else()
  memfit_add_topics(${PROJECT_SOURCE_DIR}/src bindings vgpu guard)
endif()

install(DIRECTORY data/cards DESTINATION ${MEMFIT_NATIVE_DIR})

if(MEMFIT_TESTS)
  enable_testing()
  add_subdirectory(tests/native)
endif()
