tfkeep_tests(storage SOURCES output_file_test.cc)
