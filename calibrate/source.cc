#include "calibrate/source.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "calibrate/picture.h"
#include "model/convert.h"
#include "quant/dense.h"

namespace qcast {
namespace {

namespace fs = std::filesystem;

const Shape& DeclaredShape(const Tensor& input) {
  return input.shape_signature.size() == input.shape.size()
             ? input.shape_signature
             : input.shape;
}

// The shape in which the input takes an array that may lack axes of size one.
std::optional<Shape> FitShape(const Shape& given, const Tensor& input) {
  for (const auto& [before, after] :
       {std::pair(1, 0), {0, 0}, {1, 1}, {0, 1}}) {
    Shape shape = given;
    shape.insert(shape.begin(), before, 1);
    shape.insert(shape.end(), after, 1);
    if (std::ranges::equal(shape, DeclaredShape(input),
                           [](int size, int wanted) {
                             return size == wanted || wanted < 0;
                           })) {
      return shape;
    }
  }
  const auto squeezed = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  if (squeezed(given) == squeezed(input.shape)) return input.shape;
  return std::nullopt;
}

absl::Status WrongShape(const std::string& given, const Tensor& input) {
  Shape wanted = DeclaredShape(input);
  if (!wanted.empty() && std::abs(wanted[0]) == 1) wanted.erase(wanted.begin());
  return Invalid("the shape ", given, " does not fit input '", input.name,
                 "' of shape ", ToString(DeclaredShape(input)),
                 ". Give N samples as an array of shape [N",
                 wanted.empty() ? "" : ", ", absl::StrJoin(wanted, ", "), "].");
}

absl::StatusOr<Tensor> Normalize(Tensor array,
                                 const Normalization& normalization) {
  const size_t channels =
      std::max(normalization.mean.size(), normalization.std.size());
  if (channels == 0) return array;
  std::optional<int> axis;
  if (channels > 1) {
    // The channels are last, or else first after the batch.
    for (const int candidate : {1, array.rank() - 1}) {
      if (candidate >= 0 && candidate < array.rank() &&
          std::cmp_equal(array.shape[candidate], channels)) {
        axis = candidate;
      }
    }
    QCAST_REQUIRE(axis, "--mean and --std give ", channels,
                  " channels, which the shape ", ToString(array.shape),
                  " does not have. Give one number, or one per channel.");
  }
  const auto pick = [](const std::vector<float>& list, size_t channel,
                       float absent) {
    return list.empty() ? absent : list[channel % list.size()];
  };
  const ChannelLayout layout(array.shape, axis);
  const std::span<const float> given = array.values<float>();
  std::vector<float> values(given.size());
  for (int64_t channel = 0; channel < layout.channels; ++channel) {
    const float mean = pick(normalization.mean, channel, 0);
    const float deviation = pick(normalization.std, channel, 1);
    for (int64_t repeat = 0; repeat < layout.repeats; ++repeat) {
      const int64_t start = (repeat * layout.channels + channel) * layout.run;
      for (int64_t i = start; i < start + layout.run; ++i) {
        values[i] = (given[i] - mean) / deviation;
      }
    }
  }
  array.data = Buffer::Own(std::move(values));
  return array;
}

// Minus infinity is let through: it is how attention masks are written.
absl::Status CheckNumbers(std::span<const float> values) {
  const Extremes extremes = FindExtremes(values);
  if (!extremes.has_nan && !extremes.has_sentinel) return absl::OkStatus();
  const auto bad = std::ranges::find_if(
      values, [](float x) { return !(x < Range::kInfinity); });
  QCAST_REQUIRE(bad == values.end(), "element ", bad - values.begin(), " is ",
                std::isnan(*bad) ? "NaN" : "infinite",
                ". Repair or remove that sample.");
  return absl::OkStatus();
}

// For ids, masks and the like, which must arrive exactly.
absl::StatusOr<Tensor> CastExactly(Tensor array, ElementType type) {
  if (array.type == ElementType::FLOAT16) {
    QCAST_ASSIGN_OR_RETURN(array, ToFloat32(array));
  }
  std::vector<long double> values;
  VisitElementType(array.type, [&]<typename T>(T) {
    values.assign(array.values<T>().begin(), array.values<T>().end());
  });
  bool fits = false;
  VisitElementType(type, [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    const long double highest = type == ElementType::BOOL ? 1 : Limits::max();
    fits = std::ranges::all_of(values, [&](long double value) {
      return value >= Limits::lowest() && value <= highest &&
             (!Limits::is_integer || value == std::floor(value));
    });
    if (fits) {
      array.data = Buffer::Own(std::vector<T>(values.begin(), values.end()));
    }
  });
  QCAST_REQUIRE(fits, "it holds a value that the input's type, ",
                ToString(type), ", cannot. Give data of that type.");
  array.type = type;
  return array;
}

class Array final : public Source {
 public:
  Array(std::string path, NpyReader array, int64_t size, Shape shape,
        Tensor input, Normalization normalization)
      : path_(std::move(path)),
        array_(std::move(array)),
        size_(size),
        shape_(std::move(shape)),
        input_(std::move(input)),
        normalization_(std::move(normalization)) {}

  int64_t size() const override { return size_; }

  std::string Name(int64_t index) const override {
    return absl::StrCat("sample ", index, " of ", path_);
  }

  absl::StatusOr<Finish> Take(int64_t index) override {
    QCAST_ASSIGN_OR_RETURN(Tensor values,
                           array_.Read(index * NumElements(shape_), shape_));
    return
        [this, values] { return AdaptToInput(values, input_, normalization_); };
  }

 private:
  std::string path_;
  NpyReader array_;
  int64_t size_;
  Shape shape_;
  Tensor input_;
  Normalization normalization_;
};

std::string Extension(const fs::path& path) {
  return absl::AsciiStrToLower(path.extension().string());
}

class Folder final : public Source {
 public:
  Folder(std::vector<std::string> files, Tensor input,
         Normalization normalization)
      : files_(std::move(files)),
        input_(std::move(input)),
        normalization_(std::move(normalization)) {}

  int64_t size() const override { return std::ssize(files_); }
  std::string Name(int64_t index) const override { return files_[index]; }

  absl::StatusOr<Finish> Take(int64_t index) override {
    return [this, index]() -> absl::StatusOr<Tensor> {
      QCAST_ASSIGN_OR_RETURN(const Tensor values, Load(files_[index]));
      return AdaptToInput(values, input_, normalization_);
    };
  }

 private:
  absl::StatusOr<Tensor> Load(const std::string& file) const {
    if (Extension(file) == ".npy") {
      QCAST_ASSIGN_OR_RETURN(std::vector<NpyReader> arrays, OpenArrays(file));
      return arrays[0].ReadAll();
    }
    QCAST_ASSIGN_OR_RETURN(const PictureLayout layout,
                           PictureLayout::Of(DeclaredShape(input_)));
    QCAST_ASSIGN_OR_RETURN(Tensor picture, LoadPicture(file, layout));
    if (input_.rank() == 3 && layout.channels == 1) picture.shape.pop_back();
    return picture;
  }

  std::vector<std::string> files_;
  Tensor input_;
  Normalization normalization_;
};

}  // namespace

absl::StatusOr<Tensor> AdaptToInput(Tensor array, const Tensor& input,
                                    const Normalization& normalization) {
  const std::optional<Shape> shape = FitShape(array.shape, input);
  if (!shape) return WrongShape(ToString(array.shape), input);
  array.shape = *shape;
  if (!input.is_float() && !input.quantization) {
    return array.type == input.type ? array
                                    : CastExactly(std::move(array), input.type);
  }
  const bool normalizes =
      !normalization.mean.empty() || !normalization.std.empty();
  if (input.quantization && array.type == input.type && !normalizes &&
      !array.quantization) {
    array.quantization = input.quantization;  // Raw codes.
    return array;
  }
  QCAST_ASSIGN_OR_RETURN(array, ToFloat32(array));
  QCAST_ASSIGN_OR_RETURN(array, Normalize(std::move(array), normalization));
  QCAST_RETURN_IF_ERROR(CheckNumbers(array.values<float>()));
  return input.quantization ? Quantize(array, *input.quantization) : array;
}

absl::StatusOr<std::unique_ptr<Source>> ArraySource(
    const std::string& path, NpyReader array, const Tensor& input,
    const Normalization& normalization) {
  const std::vector<int64_t> whole = array.shape();
  const absl::Status wrong_shape =
      At(WrongShape(absl::StrCat("[", absl::StrJoin(whole, ", "), "]"), input),
         path);
  if (whole.empty()) return wrong_shape;
  int64_t size = whole[0];
  QCAST_REQUIRE(size > 0, path,
                " holds no samples. Give at least one; 100 to 500 are usual.");
  QCAST_ASSIGN_OR_RETURN(
      Shape shape, At(CheckedShape({whole.begin() + 1, whole.end()}), path));
  if (!FitShape(shape, input)) {
    // A model with a fixed batch takes that many rows at a time.
    const int batch = input.rank() > 0 ? input.shape[0] : 0;
    shape.insert(shape.begin(), batch);
    if (batch <= 1 || size % batch != 0 || !FitShape(shape, input)) {
      return wrong_shape;
    }
    size /= batch;
  }
  return std::make_unique<Array>(path, std::move(array), size, shape, input,
                                 normalization);
}

absl::StatusOr<std::unique_ptr<Source>> FolderSource(
    const std::string& path, const Tensor& input,
    const Normalization& normalization) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(
           path, fs::directory_options::follow_directory_symlink, error);
       !error && entry != fs::recursive_directory_iterator();
       entry.increment(error)) {
    const std::string extension = Extension(entry->path());
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (extension == ".jpg" || extension == ".jpeg" ||
               extension == ".png" || extension == ".npy") {
      files.push_back(entry->path());
    }
  }
  QCAST_REQUIRE(!error, "cannot read ", path, ": ", error.message(),
                ". Check the folder.");
  QCAST_REQUIRE(
      !files.empty(), path,
      " holds no samples. Give a folder of .jpg, .png or .npy files.");
  std::ranges::sort(files);
  return std::make_unique<Folder>(std::move(files), input, normalization);
}

}  // namespace qcast
