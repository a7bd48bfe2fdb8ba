cmake_minimum_required(VERSION 3.20)
project(budget LANGUAGES CXX)

find_package(memfit REQUIRED)

add_executable(budget budget.cpp)
target_link_libraries(budget PRIVATE memfit::memfit)
