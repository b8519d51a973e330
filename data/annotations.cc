#include "data/annotations.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "data/file_source.h"
#include "ir/convert.h"

namespace qcast {
namespace {

namespace fs = std::filesystem;

std::string Extension(const fs::path& path) {
  return absl::AsciiStrToLower(path.extension().string());
}

bool IsFolder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

absl::StatusOr<Mask> MaskOf(const Tensor& array) {
  Shape shape = array.shape;
  if (shape.size() > 2) std::erase(shape, 1);
  QCAST_REQUIRE(shape.size() == 2 && array.num_elements() > 0,
                "its mask has the shape ", ToString(array.shape),
                ". Give a class number for each pixel, as [height, width].");
  QCAST_ASSIGN_OR_RETURN(const Tensor values, ToFloat32(array));
  Mask mask = {shape[1], shape[0]};
  for (const float value : values.values<float>()) {
    QCAST_REQUIRE(std::abs(value) < 1e9 && value == std::floor(value),
                  "its mask holds ", value, ". Give whole class numbers.");
    mask.classes.push_back(static_cast<int>(value));
  }
  return mask;
}

// Paints the pixels whose centres lie inside.
void Fill(const std::vector<Point>& polygon, int value, Mask& mask) {
  std::vector<int> crossings;
  for (int row = 0; row < mask.height; ++row) {
    const double y = (row + 0.5) / mask.height;
    crossings.clear();
    for (size_t i = 0; i < polygon.size(); ++i) {
      const Point& a = polygon[i];
      const Point& b = polygon[(i + 1) % polygon.size()];
      if ((a.y <= y) == (b.y <= y)) continue;
      const double x = a.x + (y - a.y) / (b.y - a.y) * (b.x - a.x);
      crossings.push_back(std::lround(std::clamp(x, 0.0, 1.0) * mask.width));
    }
    std::ranges::sort(crossings);
    const auto start = mask.classes.begin() + int64_t{row} * mask.width;
    for (size_t i = 0; i + 1 < crossings.size(); i += 2)
      std::fill(start + crossings[i], start + crossings[i + 1], value);
  }
}

absl::Status Fill(const std::vector<int64_t>& runs, int value, Mask& mask) {
  int64_t at = 0;
  for (size_t i = 0; i < runs.size(); at += runs[i++]) {
    QCAST_REQUIRE(runs[i] >= 0 && runs[i] <= std::ssize(mask.classes) - at,
                  "a run-length mask does not fit its picture's size.");
    for (int64_t k = at; i % 2 == 1 && k < at + runs[i]; ++k)
      mask.classes[k % mask.height * mask.width + k / mask.height] = value;
  }
  return absl::OkStatus();
}

absl::StatusOr<Mask> Paint(const Annotation& annotation) {
  Mask mask = {annotation.width, annotation.height};
  mask.classes.resize(static_cast<size_t>(mask.width) * mask.height);
  // Small objects lie in front of large ones, as a cup on a table.
  std::vector<Annotation::Object> objects = annotation.objects;
  std::ranges::stable_sort(objects, std::greater(), [](const auto& object) {
    return object.box.area();
  });
  for (const Annotation::Object& object : objects) {
    QCAST_REQUIRE(!object.polygons.empty() || !object.runs.empty(),
                  "an object has a box and no 'segmentation'. Give masks.");
    const auto value = static_cast<int>(object.category);
    for (const auto& polygon : object.polygons) Fill(polygon, value, mask);
    QCAST_RETURN_IF_ERROR(Fill(object.runs, value, mask));
  }
  return mask;
}

}  // namespace

absl::StatusOr<Tensor> ReadArray(const std::string& path,
                                 const NamedArrays& named) {
  QCAST_ASSIGN_OR_RETURN(std::vector<NpyReader> arrays,
                         OpenArrays(path, named));
  QCAST_REQUIRE(arrays.size() == 1, path, " holds ", arrays.size(),
                " arrays. Give one.");
  return At(arrays[0].ReadAll(), path);
}

absl::StatusOr<std::vector<std::string>> FilesOfLabels(
    const std::string& folder, const std::vector<std::string>& extensions) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error);
       !error && entry != fs::recursive_directory_iterator();
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (std::ranges::count(extensions, Extension(*entry)) > 0) {
      files.push_back(entry->path());
    }
  }
  QCAST_REQUIRE(!error, "cannot read ", folder, ": ", error.message(),
                ". Check the folder.");
  std::ranges::sort(files);
  return files;
}

FileIndex IndexOfStems(std::vector<std::string> names) {
  for (std::string& name : names) {
    if (KindOf(name) != FileKind::kOther)
      name = fs::path(name).replace_extension();
  }
  return FileIndex(names);
}

absl::StatusOr<std::vector<int64_t>> MatchByName(
    const std::vector<std::string>& names,
    const std::vector<std::string>& samples) {
  QCAST_REQUIRE(InputFile(samples[0]).exists(),
                "these labels go by file names, and the samples have none. "
                "Give --data a folder with a file for each.");
  const FileIndex by_name = IndexOfStems(names);
  const FileIndex by_sample = IndexOfStems(samples);
  std::vector<int64_t> places(samples.size(), -1);
  for (size_t i = 0; i < samples.size(); ++i) {
    const std::span<const size_t> found = by_name.Find(samples[i]);
    if (found.empty()) continue;
    QCAST_REQUIRE(found.size() == 1, "both ", names[found[0]], " and ",
                  names[found[1]], " could be for ", samples[i],
                  ". Give each sample one label.");
    // A sample of that name in another folder may fit it better.
    const std::span<const size_t> rivals = by_sample.Find(names[found[0]]);
    if (!rivals.empty() && std::ranges::count(rivals, i) == 0) continue;
    for (const size_t rival : rivals) {
      QCAST_REQUIRE(samples[rival] == samples[i], names[found[0]],
                    " could be for ", samples[i], " or for ", samples[rival],
                    ". Give the samples names that differ.");
    }
    places[i] = static_cast<int64_t>(found[0]);
  }
  QCAST_REQUIRE(
      std::ranges::max(places) >= 0, "no label is for any of the samples. ",
      names.empty() ? "There are none"
                    : absl::StrCat("The first is named ", BaseName(names[0])),
      ", and the first sample is ", BaseName(samples[0]), ".");
  return places;
}

LabelForm FormOf(const std::string& path,
                 const std::vector<std::string>& samples,
                 const NamedArrays& arrays) {
  using enum LabelForm;
  if (IsFolder(path)) {
    const std::set<std::string> own(samples.begin(), samples.end());
    const auto has = [&](const std::vector<std::string>& extensions) {
      const auto files = FilesOfLabels(path, extensions);
      return files.ok() && std::ranges::any_of(*files, [&](const auto& file) {
               return !own.contains(file);
             });
    };
    return has({".txt"}) ? kYolo : has({".png", ".npy"}) ? kMasks : kClasses;
  }
  if (Extension(path) == ".json") return kCoco;
  if (KindOf(path) == FileKind::kTable) return kClasses;
  const auto opened = OpenArrays(path, arrays);
  return opened.ok() && !opened->empty() && opened->front().shape().size() > 2
             ? kArray
             : kClasses;
}

absl::StatusOr<Annotations> LoadObjects(
    const std::string& path, const std::vector<std::string>& samples) {
  if (IsFolder(path)) return At(ReadYolo(path, samples), path);
  QCAST_REQUIRE(Extension(path) == ".json", path,
                " is neither a COCO .json file nor a folder of YOLO's .txt "
                "files. Give one of those.");
  return ReadCoco(path, samples);
}

absl::StatusOr<Annotations> LoadRows(const std::string& path,
                                     const std::vector<std::string>& samples,
                                     const NamedArrays& arrays) {
  QCAST_ASSIGN_OR_RETURN(const Tensor whole, ReadArray(path, arrays));
  QCAST_REQUIRE(whole.rank() > 1 && whole.shape[0] == std::ssize(samples), path,
                " has the shape ", ToString(whole.shape), ", and the data has ",
                samples.size(), " samples. Give an array for each of them.");
  Annotations labels;
  Tensor row = {.type = whole.type,
                .shape = {whole.shape.begin() + 1, whole.shape.end()}};
  for (const std::string& sample : samples) {
    row.data = whole.data.Slice(labels.samples.size() * row.num_bytes(),
                                row.num_bytes());
    labels.samples.push_back({.sample = sample, .array = row});
  }
  return labels;
}

absl::StatusOr<Annotations> FindMasks(const std::string& folder,
                                      const std::vector<std::string>& samples) {
  QCAST_ASSIGN_OR_RETURN(std::vector<std::string> files,
                         FilesOfLabels(folder, {".png", ".npy"}));
  const std::set<std::string> own(samples.begin(), samples.end());
  std::erase_if(files, [&](const auto& file) { return own.contains(file); });
  QCAST_ASSIGN_OR_RETURN(const std::vector<int64_t> places,
                         At(MatchByName(files, samples), folder));
  Annotations labels;
  for (size_t i = 0; i < samples.size(); ++i) {
    QCAST_REQUIRE(places[i] >= 0, folder, " has no mask for ", samples[i],
                  ". Give each picture a PNG or .npy file of its name.");
    labels.samples.push_back(
        {.sample = samples[i], .mask_file = files[places[i]]});
  }
  return labels;
}

absl::StatusOr<Mask> LoadMask(const Annotation& annotation) {
  const std::string& path = annotation.mask_file;
  if (annotation.array.is_constant()) return MaskOf(annotation.array);
  if (path.empty()) return Paint(annotation);
  if (KindOf(path) == FileKind::kNpy) {
    QCAST_ASSIGN_OR_RETURN(const Tensor array, ReadArray(path));
    return At(MaskOf(array), path);
  }
  QCAST_ASSIGN_OR_RETURN(const Buffer file, MapFile(path));
  return At(DecodeMask(file), path);
}

}  // namespace qcast
