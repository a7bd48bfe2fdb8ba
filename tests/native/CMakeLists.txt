find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(core_tests
  analysis_test.cpp card_counts_test.cpp catalogue_test.cpp growth_test.cpp largest_test.cpp
  claims_test.cpp coverage_test.cpp
  recording_test.cpp skip_rule_test.cpp steps_test.cpp
  vgpu_test.cpp)
target_compile_definitions(core_tests PRIVATE TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_link_libraries(core_tests PRIVATE memfit_analysis memfit_vgpu_core GTest::gtest_main)
gtest_discover_tests(core_tests)

add_custom_target(native_tests DEPENDS core_tests)
memfit_add_topics(${CMAKE_CURRENT_SOURCE_DIR})
