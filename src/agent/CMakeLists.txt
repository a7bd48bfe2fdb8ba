# What a predicted and a measured job have in common. Objects, so that the entry points stay.
add_library(memfit_agent OBJECT api.cpp c10.cpp process.cpp python_stack.cpp)
target_link_libraries(memfit_agent PUBLIC memfit_watch ${CMAKE_DL_LIBS})
