# Fails the build if an AVX object defines a weak function (an inline function or a template
# instance). The linker may keep that copy for all callers, which crashes older CPUs.
foreach(object IN LISTS OBJECTS)
  execute_process(COMMAND ${NM} -C ${object} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " W [^\n]*" shared "${symbols}")
  list(FILTER shared EXCLUDE REGEX "__clang_call_terminate")
  if(shared)
    list(JOIN shared "\n" shared)
    message(FATAL_ERROR "${object} defines code that other objects may share:\n${shared}\n"
      "Use raw pointers, simd/vector.hpp and an anonymous namespace in *.simd.cpp files.")
  endif()
endforeach()
