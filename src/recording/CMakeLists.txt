add_library(memfit_recording STATIC condense.cpp reader.cpp survey.cpp writer.cpp)
