#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "storage/bucket/service.h"

namespace tfkeep::test {

/// A bucket in memory, which serves "mem://bucket/…". It has no rename, link, lock or empty folder.
class MemoryService final : public storage::Service {
 public:
  using ObjectName = storage::ObjectName;
  using Labels = storage::Labels;
  using Condition = storage::Condition;
  using Written = storage::Written;

  /// Registered on first use.
  static MemoryService& get();

  struct Object {
    std::string bytes;
    storage::ObjectInfo info;
  };
  /// By key. Only for use while no request is under way.
  std::map<std::string, Object> objects;
  /// By id, the parts of the uploads that have been neither completed nor ended.
  std::map<std::string, std::map<std::size_t, std::string>> uploads;

  [[nodiscard]] std::chrono::duration<double> patience() const override {
    return std::chrono::seconds(30);
  }
  storage::Page list(const ObjectName& prefix, Depth depth, const std::string& token) override;
  std::optional<storage::ObjectInfo> head(const ObjectName& name) override;
  bool get(const ObjectName& name, const std::string& version, std::uint64_t offset,
           MutableBytes target) override;
  Written put(const ObjectName& name, Bytes content, const Labels& labels,
              const Condition& condition) override;
  Written copy(const ObjectName& from, const storage::ObjectInfo& info, const ObjectName& name,
               const Labels& labels, const Condition& condition) override;
  void remove(const ObjectName& name, const std::string& version) override;
  std::string begin_upload(const ObjectName& name, const Labels& labels) override;
  std::string put_part(const ObjectName& name, const std::string& upload, std::size_t number,
                       Bytes content) override;
  Written complete_upload(const ObjectName& name, const std::string& upload,
                          const std::vector<std::string>& receipts, const Labels& labels,
                          const Condition& condition) override;
  void end_upload(const ObjectName& name, const std::string& upload) override;

 private:
  std::recursive_mutex one_request_;  // Stands for the server, which answers each request whole.
  std::uint64_t writes_ = 0;
};

}  // namespace tfkeep::test
