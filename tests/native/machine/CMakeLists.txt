add_library(stand_in_apple MODULE stand_in_apple.cpp)

add_executable(machine_tests apple_test.cpp budget_test.cpp mask_test.cpp)
target_compile_definitions(machine_tests PRIVATE STAND_IN_APPLE="$<TARGET_FILE:stand_in_apple>")
target_link_libraries(machine_tests PRIVATE memfit_machine GTest::gtest_main)
add_dependencies(machine_tests stand_in_apple)
gtest_discover_tests(machine_tests)
add_dependencies(native_tests machine_tests)
