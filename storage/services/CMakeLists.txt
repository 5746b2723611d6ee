# S3, Cloud Storage and the web. They are a module, so that local work never loads libcurl, and a
# library for a program that would rather link them.

add_library(tfkeep_buckets STATIC)
tfkeep_unit(tfkeep_buckets services
  aws_settings.cc
  aws_signature.cc
  connection.cc
  encoding.cc
  gcs.cc
  google_credentials.cc
  http.cc
  module.cc
  s3.cc
  s3_client.cc
  settings.cc
  web.cc)
tfkeep_use_level(tfkeep_buckets cold)
target_include_directories(tfkeep_buckets SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})
target_compile_definitions(tfkeep_buckets PRIVATE TFKEEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(tfkeep_buckets PRIVATE tfkeep::base PkgConfig::tfkeep_curl
  PkgConfig::tfkeep_crypto PkgConfig::tfkeep_pugixml PkgConfig::tfkeep_isal)
tfkeep_module(tfkeep_bucket_module buckets ENTRY tfkeep_bucket_service)
