add_executable(guard_tests
  calls_test.cpp holes_test.cpp network_test.cpp operations_test.cpp resolve_test.cpp)
target_link_libraries(guard_tests PRIVATE memfit_guard_view GTest::gtest_main)
gtest_discover_tests(guard_tests)
add_dependencies(native_tests guard_tests)
