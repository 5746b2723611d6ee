# The examples see only the public headers, as a user's program does.
foreach(name log_dashboards log_scalars)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE tfkeep::events)
endforeach()

add_executable(save_checkpoints save_checkpoints.cc)
target_link_libraries(save_checkpoints PRIVATE tfkeep::tensor_bundle)

add_executable(write_and_parse_records write_and_parse_records.cc)
target_link_libraries(write_and_parse_records PRIVATE tfkeep::records)

add_executable(train_digits train_digits.cc)
target_link_libraries(train_digits PRIVATE tfkeep::training tfkeep::records)
