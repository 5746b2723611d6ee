#include "checkpoints/open/joined_source.h"

#include <algorithm>
#include <utility>

namespace tfkeep::checkpoints {
namespace {

class JoinedSource final : public TensorSource {
 public:
  JoinedSource(const std::filesystem::path& path, std::vector<std::unique_ptr<TensorSource>> shards)
      : shards_(std::move(shards)) {
    Origin origin{.path = path, .format = shards_.at(0)->origin().format};
    for (const auto& shard : shards_) {
      const Origin& own = shard->origin();
      origin.has_checksums = origin.has_checksums && own.has_checksums;
      origin.metadata.insert(own.metadata.begin(), own.metadata.end());
      origin.layer_names.insert(own.layer_names.begin(), own.layer_names.end());
      std::ranges::copy(own.other_values, std::back_inserter(origin.other_values));
      for (const TensorInfo& tensor : shard->tensors()) places_.emplace_back(shard.get(), &tensor);
    }
    std::ranges::sort(places_, {},
                      [](const Place& place) -> std::string_view { return place.second->name; });
    std::vector<TensorInfo> tensors;
    tensors.reserve(places_.size());
    for (const auto& [shard, tensor] : places_) tensors.push_back(*tensor);
    set_contents(std::move(origin), std::move(tensors));
  }

  [[nodiscard]] std::vector<Slice> pieces(const TensorInfo& tensor) const override {
    const auto [shard, stored] = places_[index_of(tensor)];
    return shard->pieces(*stored);
  }

  void check_piece(const TensorInfo& tensor, std::size_t piece) const override {
    const auto [shard, stored] = places_[index_of(tensor)];
    shard->check_piece(*stored, piece);
  }

  [[nodiscard]] std::unique_ptr<PieceReader> open_piece(const TensorInfo& tensor,
                                                        std::size_t piece) const override {
    const auto [shard, stored] = places_[index_of(tensor)];
    return shard->open_piece(*stored, piece);
  }

  void verify_unreadable(const TensorInfo& tensor) const override {
    const auto [shard, stored] = places_[index_of(tensor)];
    shard->verify_unreadable(*stored);
  }

 private:
  using Place = std::pair<const TensorSource*, const TensorInfo*>;

  std::vector<std::unique_ptr<TensorSource>> shards_;
  std::vector<Place> places_;  ///< One for each tensor.
};

}  // namespace

std::unique_ptr<TensorSource> join(const std::filesystem::path& path,
                                   std::vector<std::unique_ptr<TensorSource>> shards) {
  if (shards.size() == 1 && shards[0]->origin().path == path) return std::move(shards[0]);
  return std::make_unique<JoinedSource>(path, std::move(shards));
}

}  // namespace tfkeep::checkpoints
