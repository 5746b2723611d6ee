#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/paths.h"

namespace tfkeep::formats {

/// The images that some names stand for, with the class and the split that their folders give them.
struct ImageFiles {
  struct Folder {
    Path root;
    Path below;              ///< The root; it is a part of each image's stored name.
    std::string class_name;  ///< Empty if it has none, as is `split`.
    std::string split;
    bool is_within_class = false;  ///< Whether it lies deeper than its class's folder.
  };
  struct Image {
    std::size_t folder;
    std::string name;
  };

  std::vector<Folder> folders;
  std::vector<Image> images;
  /// Of all splits, and with those that have no images, so that splits agree on the labels.
  std::set<std::string> classes;
  std::set<std::string> splits;
  /// Whether the user named each split's folder, and so chose to join them.
  bool are_splits_named = false;
  std::uint64_t other_files = 0;
  Path first_other_file;
};

/// Nullopt unless the names are images, or folders that hold images and no dataset.
std::optional<ImageFiles> image_files(const std::vector<Path>& names);

}  // namespace tfkeep::formats
