add_executable(explain_tests chart_test.cpp fuzz.cpp fuzz_test.cpp layout_test.cpp pickle_test.cpp)
target_link_libraries(explain_tests PRIVATE memfit_snapshot GTest::gtest_main)
gtest_discover_tests(explain_tests)
add_dependencies(native_tests explain_tests)
