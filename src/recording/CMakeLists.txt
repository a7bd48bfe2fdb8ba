add_library(memfit_recording STATIC reader.cpp writer.cpp)
