#include <leveldb/env.h>
#include <leveldb/options.h>
#include <leveldb/table_builder.h>
#include <tfkeep/error.h>

#include <utility>

#include "base/text.h"
#include "formats/sorted_table/sorted_table.h"

namespace tfkeep::formats {
namespace {

constexpr std::size_t table_block_size = std::size_t{256} << 10;

leveldb::Options tensorflow_options() {
  leveldb::Options options;
  options.block_size = table_block_size;
  options.compression = leveldb::kNoCompression;
  return options;
}

class StringFile final : public leveldb::WritableFile {
 public:
  leveldb::Status Append(const leveldb::Slice& data) override {
    content.append(data.data(), data.size());
    return {};
  }
  leveldb::Status Close() override { return {}; }
  leveldb::Status Flush() override { return {}; }
  leveldb::Status Sync() override { return {}; }

  std::string content;
};

}  // namespace

class SortedTableWriter::Impl {
 public:
  StringFile file;
  leveldb::TableBuilder builder{tensorflow_options(), &file};
  std::string last_key;
  bool finished = false;
};

SortedTableWriter::SortedTableWriter() : impl_(std::make_unique<Impl>()) {}

SortedTableWriter::~SortedTableWriter() {
  if (!impl_->finished) impl_->builder.Abandon();
}

void SortedTableWriter::add(std::string_view key, std::string_view value) {
  // LevelDB would abort.
  if (impl_->builder.NumEntries() > 0 && key <= impl_->last_key) {
    throw Error(ErrorCode::InvalidArgument,
                "the key " + quote(key) + " is repeated or out of order");
  }
  impl_->last_key = key;
  if (key.size() + value.size() >= 2 * table_block_size) impl_->builder.Flush();
  impl_->builder.Add({key.data(), key.size()}, {value.data(), value.size()});
}

std::string SortedTableWriter::finish() {
  impl_->finished = true;
  impl_->builder.Finish();
  return std::move(impl_->file.content);
}

}  // namespace tfkeep::formats
