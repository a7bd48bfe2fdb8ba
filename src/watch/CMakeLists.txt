add_library(memfit_watch STATIC step_clock.cpp stop_rule.cpp watcher.cpp)
target_link_libraries(memfit_watch PUBLIC memfit_recording memfit_loops)
