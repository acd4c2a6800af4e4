# What `runner --probe` starts.
add_executable(@PROBE@ probe.cpp probes.cpp trial.cpp)
set_target_properties(@PROBE@ PROPERTIES OUTPUT_NAME probe)
set_source_files_properties(probes.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(@PROBE@ PRIVATE @PREFIX@_runtime)
add_dependencies(@RUNNER@ @PROBE@)
