# Which iterations of a predicted job's loops can be skipped.
add_library(memfit_loops STATIC
  growth_watch.cpp iteration_meter.cpp patience.cpp size_history.cpp skip_rule.cpp)
