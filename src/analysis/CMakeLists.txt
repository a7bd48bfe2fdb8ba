add_library(memfit_analysis STATIC
  blocks.cpp card_counts.cpp card_fits.cpp carryover.cpp coverage.cpp device_reports.cpp ending.cpp
  growth.cpp growth_verdict.cpp largest.cpp out_of_memory.cpp progress.cpp stack_table.cpp
  timeline.cpp timeline_reading.cpp usage.cpp verdict.cpp workers.cpp)
target_link_libraries(memfit_analysis PUBLIC memfit_recording memfit_catalogue)
