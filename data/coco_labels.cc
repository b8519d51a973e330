// COCO's JSON of images, annotations and categories.

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "data/annotations.h"

namespace qcast {
namespace {

using json::Field;
using json::Json;
using Object = Annotation::Object;

bool Has(const Field& object, const char* key) {
  return object.value().contains(key) && !object.value()[key].is_null();
}

// Some tools number the images, and others name them.
std::string Key(const Field& id) {
  int64_t number = 0;
  if (id.Read(number).ok()) return absl::StrCat(number);
  return id.value().is_string() ? id.value().get<std::string>() : "";
}

absl::StatusOr<std::vector<double>> Numbers(const Field& list, size_t each) {
  std::vector<double> numbers;
  QCAST_RETURN_IF_ERROR(
      list.ReadList(numbers, [](const Field& field, double& value) {
        return field.ReadNumber(value);
      }));
  if (numbers.size() % each != 0)
    return list.Error("must have numbers in groups of ", each);
  return numbers;
}

// Each run is in groups of five bits, the lowest first and the last signed, and
// from the fourth on is relative to the run before the last.
std::vector<int64_t> UnpackRuns(const std::string& text) {
  constexpr int kMore = 32;
  constexpr int kMostBits = 35;
  std::vector<int64_t> runs;
  int64_t value = 0;
  int bits = 0;
  for (const char c : text) {
    const int group = c - '0';
    value += int64_t{group & (kMore - 1)} << bits;
    bits += 5;
    if ((group & kMore) != 0 && bits < kMostBits) continue;
    if ((group & kMore / 2) != 0) value -= int64_t{1} << bits;
    runs.push_back(value + (runs.size() > 2 ? runs[runs.size() - 2] : 0));
    value = bits = 0;
  }
  return runs;
}

absl::Status ReadOutline(const Field& field, const Annotation& picture,
                         Object& object) {
  if (field.value().is_object()) {
    QCAST_RETURN_IF_ERROR(field.Require({"counts"}));
    if (const Json& counts = field["counts"].value(); counts.is_string()) {
      object.runs = UnpackRuns(counts.get<std::string>());
      return absl::OkStatus();
    }
    return field["counts"].ReadList(
        object.runs,
        [](const Field& run, int64_t& value) { return run.Read(value); });
  }
  return field.ForEachElement([&](const Field& polygon) -> absl::Status {
    QCAST_ASSIGN_OR_RETURN(const auto numbers, Numbers(polygon, 2));
    std::vector<Point>& points = object.polygons.emplace_back();
    for (size_t i = 0; i < numbers.size(); i += 2)
      points.push_back(
          {numbers[i] / picture.width, numbers[i + 1] / picture.height});
    return absl::OkStatus();
  });
}

absl::StatusOr<Object> ReadObject(const Field& field,
                                  const Annotation& picture) {
  QCAST_RETURN_IF_ERROR(field.Require({"category_id", "bbox"}));
  Object object;
  QCAST_RETURN_IF_ERROR(field["category_id"].Read(object.category));
  QCAST_ASSIGN_OR_RETURN(const auto box, Numbers(field["bbox"], 1));
  if (box.size() != 4 || box[2] < 0 || box[3] < 0)
    return field["bbox"].Error("must be [x, y, width, height], in pixels");
  object.box = {box[0] / picture.width, box[1] / picture.height,
                (box[0] + box[2]) / picture.width,
                (box[1] + box[3]) / picture.height};
  const Json crowd = field.value().value("iscrowd", Json());
  object.is_crowd = crowd == 1 || crowd == true;
  // Only masks need the outline, and they miss it if it is malformed.
  if (Has(field, "segmentation") &&
      !ReadOutline(field["segmentation"], picture, object).ok()) {
    object.polygons.clear();
    object.runs.clear();
  }
  if (!Has(field, "keypoints")) return object;
  QCAST_ASSIGN_OR_RETURN(const auto points, Numbers(field["keypoints"], 3));
  for (size_t i = 0; i < points.size(); i += 3, ++object.keypoint_count) {
    if (points[i + 2] > 0)
      object.keypoints[object.keypoint_count] = {
          points[i] / picture.width, points[i + 1] / picture.height};
  }
  return object;
}

absl::StatusOr<Annotations> Read(const Field& root,
                                 const std::vector<std::string>& samples) {
  QCAST_REQUIRE(root.value().is_object() && Has(root, "images") &&
                    Has(root, "annotations"),
                "it lacks COCO's lists 'images' and 'annotations'");
  std::vector<Field> images;
  std::vector<std::string> names;
  QCAST_RETURN_IF_ERROR(root["images"].ForEachElement([&](const Field& image) {
    QCAST_RETURN_IF_ERROR(
        image.Require({"id", "file_name", "width", "height"}));
    images.push_back(image);
    return image["file_name"].Read(names.emplace_back());
  }));
  QCAST_ASSIGN_OR_RETURN(const std::vector<int64_t> places,
                         MatchByName(names, samples));
  Annotations labels = {std::vector<Annotation>(samples.size())};
  std::multimap<std::string, Annotation*> pictures;
  for (size_t i = 0; i < samples.size(); ++i) {
    QCAST_REQUIRE(places[i] >= 0, "'images' has no entry for ", samples[i],
                  ". List each picture there, even one without objects.");
    const Field& image = images[places[i]];
    Annotation& picture = labels.samples[i] = {samples[i]};
    QCAST_RETURN_IF_ERROR(image["width"].Read(picture.width));
    QCAST_RETURN_IF_ERROR(image["height"].Read(picture.height));
    if (int64_t{picture.width} * picture.height > int64_t{Pixels::kMaxCount})
      return image.Error("has over 2^28 pixels");
    if (!image["id"].Read(picture.id).ok()) picture.id = 0;
    pictures.emplace(Key(image["id"]), &picture);
  }
  std::set<std::string> ids;
  for (const Field& image : images) {
    if (!ids.insert(Key(image["id"])).second)
      return image["id"].Error("is that of another image. Give each its own");
  }
  QCAST_RETURN_IF_ERROR(root["annotations"].ForEachElement(
      [&](const Field& field) -> absl::Status {
        QCAST_RETURN_IF_ERROR(field.Require({"image_id"}));
        if (Has(field, "segments_info"))
          return field.Error("is panoptic. Give the labels of instances");
        auto [at, end] = pictures.equal_range(Key(field["image_id"]));
        for (; at != end; ++at) {
          QCAST_ASSIGN_OR_RETURN(at->second->objects.emplace_back(),
                                 ReadObject(field, *at->second));
        }
        return absl::OkStatus();
      }));
  if (!Has(root, "categories")) return labels;
  QCAST_RETURN_IF_ERROR(
      root["categories"].ForEachElement([&](const Field& category) {
        int64_t id = 0;
        QCAST_RETURN_IF_ERROR(category.Require({"id"}));
        QCAST_RETURN_IF_ERROR(category["id"].Read(id));
        std::string& name = labels.categories[id];
        return Has(category, "name") ? category["name"].Read(name)
                                     : absl::OkStatus();
      }));
  return labels;
}

}  // namespace

absl::StatusOr<Annotations> ReadCoco(const std::string& path,
                                     const std::vector<std::string>& samples) {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, ReadText(path));
  QCAST_ASSIGN_OR_RETURN(const Json root, At(json::Parse(file.view()), path));
  return At(Read({root, ""}, samples), path);
}

}  // namespace qcast
