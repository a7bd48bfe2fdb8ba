add_library(memfit_analysis STATIC
  blocks.cpp card_counts.cpp device_reports.cpp ending.cpp growth.cpp largest.cpp
  progress.cpp stack_table.cpp timeline.cpp
  usage.cpp verdict.cpp workers.cpp)
target_link_libraries(memfit_analysis PUBLIC memfit_recording memfit_catalogue)
