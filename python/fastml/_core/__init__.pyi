# Types of the compiled module: one stub per file in cpp/bindings.
