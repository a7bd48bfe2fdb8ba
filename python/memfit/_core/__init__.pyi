# The extension has a submodule for each topic, filled by the file of its name in src/bindings/.
