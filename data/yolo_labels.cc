// YOLO's labels: a text file for each picture, with a line for each object.

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "data/annotations.h"
#include "data/lines.h"

namespace qcast {
namespace {

using Object = Annotation::Object;

constexpr size_t kBoxEnd = 5;  // The class, the centre and the size.

// Whether triples of x, y and a visibility of 0, 1 or 2 follow the box.
bool HasKeypoints(const std::vector<double>& numbers) {
  if (numbers.size() <= kBoxEnd || (numbers.size() - kBoxEnd) % 3 != 0)
    return false;
  bool is_polygon = numbers.size() % 2 == 1;
  for (size_t i = kBoxEnd + 2; i < numbers.size(); i += 3) {
    if (numbers[i] != std::floor(numbers[i])) return false;
    is_polygon = is_polygon && numbers[i] != 2;
  }
  return !is_polygon;
}

absl::StatusOr<Object> ReadYoloObject(const std::vector<double>& numbers) {
  QCAST_REQUIRE(numbers[0] >= 0 && numbers[0] == std::floor(numbers[0]),
                "its class is ", numbers[0], ". Number the classes from 0.");
  Object object = {.category = static_cast<int64_t>(numbers[0])};
  const size_t size = numbers.size();
  if (size == kBoxEnd || HasKeypoints(numbers)) {
    object.box =
        BoundingBox::Around({numbers[1], numbers[2]}, numbers[3], numbers[4]);
    for (size_t i = kBoxEnd; i < size; i += 3, ++object.keypoint_count) {
      if (numbers[i + 2] > 0)
        object.keypoints[object.keypoint_count] = {numbers[i], numbers[i + 1]};
    }
  } else {
    QCAST_REQUIRE(size > kBoxEnd && size % 2 == 1, "it has ", size,
                  " numbers. Give CLASS X Y WIDTH HEIGHT, or a class and the "
                  "corners of a polygon.");
    BoundingBox& box =
        object.box = {numbers[1], numbers[2], numbers[1], numbers[2]};
    for (size_t i = 1; i < size; i += 2) {
      box = {std::min(box.left, numbers[i]), std::min(box.top, numbers[i + 1]),
             std::max(box.right, numbers[i]),
             std::max(box.bottom, numbers[i + 1])};
    }
  }
  // A box may reach a little past the edge.
  constexpr double kFarOutside = 2;
  const BoundingBox& box = object.box;
  QCAST_REQUIRE(box.width() >= 0 && box.height() >= 0 &&
                    std::max(box.right, box.bottom) <= kFarOutside,
                "its box is not within 0 to 1. Divide the pixels by the "
                "picture's width and height.");
  return object;
}

absl::Status ReadLine(std::string line, std::vector<Object>& objects) {
  // A comma is a decimal mark, unless there are points too.
  std::ranges::replace(line, ',',
                       line.find('.') == std::string::npos ? '.' : ' ');
  std::vector<double> numbers;
  for (const auto word :
       absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    QCAST_REQUIRE(absl::SimpleAtod(word, &numbers.emplace_back()) &&
                      std::abs(numbers.back()) < 1e9,
                  "'", word, "' is no number. Give CLASS X Y WIDTH HEIGHT.");
  }
  if (numbers.empty()) return absl::OkStatus();
  QCAST_ASSIGN_OR_RETURN(objects.emplace_back(), ReadYoloObject(numbers));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Annotations> ReadYolo(const std::string& folder,
                                     const std::vector<std::string>& samples) {
  QCAST_ASSIGN_OR_RETURN(const std::vector<std::string> files,
                         FilesOfLabels(folder, {".txt"}));
  QCAST_ASSIGN_OR_RETURN(const std::vector<int64_t> places,
                         MatchByName(files, samples));
  Annotations labels;
  for (size_t i = 0; i < samples.size(); ++i) {
    Annotation& picture = labels.samples.emplace_back() = {samples[i]};
    if (places[i] < 0) {  // A picture without objects needs no file.
      ++labels.unlisted;
      continue;
    }
    const std::string& file = files[places[i]];
    QCAST_ASSIGN_OR_RETURN(const auto lines, ReadLines(file));
    for (size_t line = 0; line < lines.size(); ++line) {
      if (lines[line].starts_with('#')) continue;
      QCAST_RETURN_IF_ERROR(At(ReadLine(lines[line], picture.objects),
                               BaseName(file), ", line ", line + 1));
    }
  }
  return labels;
}

}  // namespace qcast
