#include "checkpoints/open/joined_source.h"

#include <algorithm>
#include <utility>

namespace tfkeep::checkpoints {
namespace {

class JoinedSource final : public TensorSource {
 public:
  JoinedSource(Origin origin, std::vector<JoinedPart> parts) : parts_(std::move(parts)) {
    std::vector<std::pair<std::string, Place>> named;
    for (const auto& [prefix, part] : parts_) {
      for (const TensorInfo& tensor : part->tensors())
        named.emplace_back(prefix + tensor.name, Place(part.get(), &tensor));
    }
    std::ranges::sort(named);
    std::vector<TensorInfo> tensors;
    tensors.reserve(named.size());
    for (auto& [name, place] : named) {
      places_.push_back(place);
      tensors.emplace_back(*place.second).name = std::move(name);
    }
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

  std::vector<JoinedPart> parts_;
  std::vector<Place> places_;  ///< One for each tensor.
};

}  // namespace

std::unique_ptr<TensorSource> join(const std::filesystem::path& path,
                                   std::vector<std::unique_ptr<TensorSource>> shards) {
  if (shards.size() == 1 && shards[0]->origin().path == path) return std::move(shards[0]);
  TensorSource::Origin origin{.path = path, .format = shards.at(0)->origin().format};
  std::vector<JoinedPart> parts;
  for (auto& shard : shards) {
    const TensorSource::Origin& own = shard->origin();
    origin.has_checksums = origin.has_checksums && own.has_checksums;
    origin.metadata.insert(own.metadata.begin(), own.metadata.end());
    origin.layer_names.insert(own.layer_names.begin(), own.layer_names.end());
    std::ranges::copy(own.other_values, std::back_inserter(origin.other_values));
    parts.push_back({"", std::move(shard)});
  }
  return join(std::move(origin), std::move(parts));
}

std::unique_ptr<TensorSource> join(TensorSource::Origin origin, std::vector<JoinedPart> parts) {
  return std::make_unique<JoinedSource>(std::move(origin), std::move(parts));
}

}  // namespace tfkeep::checkpoints
