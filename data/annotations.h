// Labels that are more than a class: boxes, masks, keypoints, vectors and
// transcripts.

#ifndef QCAST_DATA_ANNOTATIONS_H_
#define QCAST_DATA_ANNOTATIONS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "data/coordinates.h"
#include "data/file_index.h"
#include "data/npy.h"
#include "data/pixels.h"

namespace qcast {

// What is known of one sample. The form of the labels says which parts are set.
struct Annotation {
  // Its coordinates are shares of the picture's width and height.
  struct Object {
    int64_t category = 0;
    BoundingBox box;
    bool is_crowd = false;
    std::map<int, Point> keypoints;  // Those that are labelled, by number.
    int keypoint_count = 0;
    std::vector<std::vector<Point>> polygons;
    // Of pixels outside and inside by turns, column by column.
    std::vector<int64_t> runs;
  };

  std::string sample;  // Its file, if it has one.
  // Of the picture as it was labelled. Zero if the labels do not say.
  int width = 0;
  int height = 0;
  int64_t id = 0;  // COCO breaks ties between pictures by it.
  std::vector<Object> objects;
  std::string mask_file;
  Tensor array;
  std::string transcript;
};

struct Annotations {
  std::vector<Annotation> samples;
  std::map<int64_t, std::string> categories;  // Those that the labels list.
  int64_t unlisted = 0;  // The samples that count as empty for want of a file.
};

enum class LabelForm {
  kClasses,  // Or none of the others.
  kCoco,
  kYolo,   // A folder of text files.
  kMasks,  // A folder of PNG or .npy files.
  kArray,  // With three axes or more.
};

// `samples` are the names that Dataset gives, here and below.
LabelForm FormOf(const std::string& path,
                 const std::vector<std::string>& samples,
                 const NamedArrays& arrays);

// From COCO's JSON, or a folder of YOLO's text files.
absl::StatusOr<Annotations> LoadObjects(
    const std::string& path, const std::vector<std::string>& samples);

// All of a file's one array.
absl::StatusOr<Tensor> ReadArray(const std::string& path,
                                 const NamedArrays& named = {});

// An array's rows, in the samples' order.
absl::StatusOr<Annotations> LoadRows(const std::string& path,
                                     const std::vector<std::string>& samples,
                                     const NamedArrays& arrays);

// Finds each sample's file in a folder, and reads none yet.
absl::StatusOr<Annotations> FindMasks(const std::string& folder,
                                      const std::vector<std::string>& samples);

// From its file, its array or its objects' outlines.
absl::StatusOr<Mask> LoadMask(const Annotation& annotation);

// The rest is for the readers of each form.

// The files below a folder that have one of these extensions.
absl::StatusOr<std::vector<std::string>> FilesOfLabels(
    const std::string& folder, const std::vector<std::string>& extensions);

// Pictures and sounds are often converted after they were labelled, so this
// leaves out the extensions.
FileIndex IndexOfStems(std::vector<std::string> names);

// For each sample, the place of the name that is its own but for the extension;
// or -1. Fails if that is in doubt, or if no sample has one.
absl::StatusOr<std::vector<int64_t>> MatchByName(
    const std::vector<std::string>& names,
    const std::vector<std::string>& samples);

absl::StatusOr<Annotations> ReadCoco(const std::string& path,
                                     const std::vector<std::string>& samples);
absl::StatusOr<Annotations> ReadYolo(const std::string& folder,
                                     const std::vector<std::string>& samples);

}  // namespace qcast

#endif  // QCAST_DATA_ANNOTATIONS_H_
