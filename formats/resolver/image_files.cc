#include "formats/resolver/image_files.h"

#include <algorithm>

#include "formats/resolver/dataset_files.h"
#include "formats/resolver/entries.h"
#include "formats/resolver/splits.h"

namespace tfkeep::formats {
namespace {

using Folder = ImageFiles::Folder;

bool is_image(const Path& name) { return kind_by_name(name) == FormatKind::Image; }

bool is_dataset(const Path& file) {
  const FormatKind kind = kind_by_name(file);
  return (kind == FormatKind::Records || kind == FormatKind::Parquet) && storage::is_file(file);
}

struct Contents {
  explicit Contents(const Path& folder) {
    for (const std::string& name : storage::names_in(folder)) {
      if (is_tool_folder(name)) continue;
      const bool image = is_image(name);
      has_images |= image;
      has_folders |= !image && !has_folders && storage::is_folder(folder / name);
    }
  }
  bool has_images = false;
  bool has_folders = false;
};

/// Stricter than for tables, since "train" is a class too, and "bullet_train" and "test_tube".
bool are_splits(const std::vector<Path>& folders, const std::vector<std::string>& names) {
  if (std::ranges::all_of(names, has_split_word)) {
    const std::vector<std::string> splits = splits_by_name(names);
    if (std::ranges::adjacent_find(splits, std::not_equal_to()) != splits.end()) return true;
  }
  return !split_pairs(names).empty() || std::ranges::any_of(folders, [](const Path& folder) {
    if (!has_split_word(folder.filename().native())) return false;
    const Contents contents(folder);
    return contents.has_folders && !contents.has_images;
  });
}

/// "train_images" and "train_masks" are a split each, unlike "train_1" and "train_2".
std::vector<std::string> splits_of_folders(const std::vector<std::string>& names) {
  std::vector<std::string> splits = splits_by_name(names);
  std::map<std::string, std::set<std::string>> series;
  for (std::size_t at = 0; at < names.size(); ++at)
    series[splits[at]].insert(series_name(names[at]));
  for (std::size_t at = 0; at < names.size(); ++at) {
    if (!splits[at].empty() && series[splits[at]].size() > 1) splits[at] = names[at];
  }
  return splits;
}

class ImageWalker {
 public:
  /// False if the folder holds a dataset, or only other files than images.
  bool add_folder(const Folder& top) {
    const std::size_t images = found.images.size();
    const std::uint64_t others = found.other_files;
    has_inner_dataset_ = has_inner_image_ = false;
    if (!walk(top)) return false;
    if (found.images.size() == images) return found.other_files == others;
    return has_inner_image_ || !has_inner_dataset_;  // A figure may lie beside a folder of shards.
  }

  void add_image(const Folder& folder, std::string name) {
    if (found.folders.empty() || found.folders.back().root != folder.root ||
        found.folders.back().below != folder.below) {
      add(folder);
    }
    found.images.push_back({found.folders.size() - 1, std::move(name)});
  }

  void add_other(const Path& file) {
    if (found.other_files++ == 0) found.first_other_file = file;
  }

  ImageFiles found;

 private:
  void add(const Folder& folder) {
    found.folders.push_back(folder);
    if (!folder.class_name.empty()) found.classes.insert(folder.class_name);
  }

  bool walk(const Folder& folder) {
    const Path path = folder.root / folder.below;
    const auto identity = storage::status_of(path).id;
    if (std::ranges::find(ancestors_, identity) != ancestors_.end())
      return true;  // A link back up.
    const bool is_top = ancestors_.empty();
    if (!is_top && ancestors_.size() == 1) storage::store_of(path).will_walk(path.parent_path());
    storage::await_commits(path, "");
    std::vector<std::string> images;
    std::vector<std::string> names;
    std::vector<Path> subfolders;
    for (std::string& name : storage::names_in(path)) {
      if (is_tool_folder(name)) continue;
      if (is_image(name) && (!is_top || !storage::is_folder(path / name))) {
        images.push_back(std::move(name));
      } else if (is_dataset(path / name)) {
        if (is_top) return false;
        has_inner_dataset_ = true;
        add_other(path / name);
      } else if (storage::is_folder(path / name)) {
        subfolders.push_back(path / name);
        names.push_back(std::move(name));
      } else {
        add_other(path / name);
      }
    }
    add(folder);
    has_inner_image_ |= !is_top && !images.empty();
    const std::size_t number = found.folders.size() - 1;
    const bool has_splits = are_splits(subfolders, names);
    const std::vector<std::string> splits = has_splits ? splits_of_folders(names) : names;
    auto image = images.begin();
    ancestors_.push_back(identity);
    for (std::size_t index = 0; index < names.size(); ++index) {
      for (; image != images.end() && *image < names[index]; ++image)
        found.images.push_back({number, std::move(*image)});
      Folder inner = folder;
      inner.below /= names[index];
      std::string& given = has_splits ? inner.split : inner.class_name;
      inner.is_within_class |= !has_splits && !given.empty();
      // A lone folder of folders, such as "images", only wraps the classes. Unpacking an archive
      // often leaves one that is named like its parent.
      const auto is_wrapper = [&] {
        const Contents contents(subfolders[index]);
        return (contents.has_folders && !contents.has_images) || names[index] == path.filename();
      };
      if (given.empty() && (has_splits || names.size() > 1 || !is_wrapper())) given = splits[index];
      walk(inner);
    }
    ancestors_.pop_back();
    for (; image != images.end(); ++image) found.images.push_back({number, std::move(*image)});
    return true;
  }

  std::vector<storage::FileId> ancestors_;
  bool has_inner_dataset_ = false;
  bool has_inner_image_ = false;
};

/// Several folders are read as if their parent had been named.
std::vector<Folder> as_siblings(const std::vector<Path>& given) {
  std::vector<Folder> folders;
  std::vector<Path> paths;
  std::vector<std::string> names;
  for (const Path& folder : given) {
    folders.push_back({folder});
    paths.push_back(storage::normal_path(storage::absolute_path(folder / ".")).parent_path());
    names.push_back(paths.back().filename());
  }
  if (std::ranges::count(names, names[0]) == std::ssize(names)) return folders;
  const bool has_splits = are_splits(paths, names);
  const bool has_classes = !has_splits && std::ranges::any_of(paths, [](const Path& path) {
    const Contents contents(path);
    return contents.has_images && !contents.has_folders;
  });
  const std::vector<std::string> splits = splits_of_folders(names);
  for (std::size_t index = 0; index < folders.size(); ++index) {
    if (has_splits) folders[index].split = splits[index];
    if (has_classes) folders[index] = {paths[index].parent_path(), names[index], names[index]};
  }
  return folders;
}

}  // namespace

std::optional<ImageFiles> image_files(const std::vector<Path>& names) {
  std::vector<storage::FileKind> kinds;
  std::vector<Path> given;
  for (const Path& name : names) {
    if (kinds.emplace_back(storage::status_of(name).kind) == storage::FileKind::Folder)
      given.push_back(name);
  }
  // A shell finds other files too for "photos/*", such as a licence.
  const bool may_have_others = given.size() > 1;
  const bool has_folders = !given.empty();
  for (std::size_t index = 0; index < names.size(); ++index) {
    const Path& name = names[index];
    if (kinds[index] == storage::FileKind::Folder) continue;
    if (kinds[index] != storage::FileKind::Regular ||
        (!is_image(name) && (!may_have_others || is_dataset(name))))
      return std::nullopt;
    if (!has_folders && (given.empty() || given.back() != name.parent_path()))
      given.push_back(name.parent_path());
  }
  const std::vector<Folder> folders = as_siblings(given);
  ImageWalker walker;
  for (std::size_t index = 0, next = 0; index < names.size(); ++index) {
    const Path& name = names[index];
    if (kinds[index] == storage::FileKind::Folder) {
      if (!walker.add_folder(folders[next++])) return std::nullopt;
    } else if (!is_image(name)) {
      walker.add_other(name);
    } else if (has_folders) {
      walker.add_image({name.parent_path()}, name.filename());
    } else {
      if (given[next] != name.parent_path()) ++next;
      walker.add_image(folders[next], name.filename());
    }
  }
  ImageFiles& found = walker.found;
  if (found.images.empty()) return std::nullopt;
  found.are_splits_named = !folders[0].split.empty();
  for (const ImageFiles::Image& image : found.images)
    found.splits.insert(found.folders[image.folder].split);
  found.splits.erase("");
  return std::move(found);
}

}  // namespace tfkeep::formats
