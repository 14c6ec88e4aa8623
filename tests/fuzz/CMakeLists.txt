# The unit tests replay the corpus. DAVIT_FUZZ, with Clang, also builds the fuzzer.
add_library(fuzz_targets STATIC targets.cc)
target_include_directories(fuzz_targets PUBLIC .)
target_compile_definitions(fuzz_targets PUBLIC DAVIT_FUZZ_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")
target_link_libraries(fuzz_targets PUBLIC davit_core)
target_sources(unit-tests PRIVATE corpus_test.cc)
target_link_libraries(unit-tests PRIVATE fuzz_targets)

add_library(fuzz_entry OBJECT main.cc)
target_link_libraries(fuzz_entry PUBLIC fuzz_targets)
if(DAVIT_FUZZ)
  add_executable(fuzzer ../../src/testing/fixtures.cc)
  target_link_libraries(fuzzer PRIVATE fuzz_entry archive z zstd lz4 crypto -fsanitize=fuzzer)
endif()
