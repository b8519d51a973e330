#include "data/array_source.h"

#include "absl/strings/str_join.h"

namespace qcast {
namespace {

constexpr int64_t kMaxEmptySamples = 1 << 20;

class Array final : public Source {
 public:
  Array(const std::string& path, NpyReader array, int64_t size, Shape shape,
        const Destination& to)
      : Source(Kind::kArrays, path, to),
        array_(std::move(array)),
        size_(size),
        shape_(std::move(shape)) {}

  int64_t size() const override { return size_; }

  absl::StatusOr<Finish> Take(int64_t index) override {
    QCAST_ASSIGN_OR_RETURN(Tensor values,
                           array_.Read(index * NumElements(shape_), shape_));
    return [this, values] {
      return AdaptToInput(values, to.input, to.scaling.normalization);
    };
  }

 private:
  NpyReader array_;
  int64_t size_;
  Shape shape_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> ArraySource(const std::string& path,
                                                    NpyReader array,
                                                    const Destination& to) {
  QCAST_RETURN_IF_ERROR(At(array.type_status(), path));
  const Tensor& input = to.input;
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
  // Empty samples take no room in the file, so nothing else bounds their count.
  QCAST_REQUIRE(NumElements(shape) > 0 || size <= kMaxEmptySamples, path,
                " holds ", size, " empty samples, and the limit is ",
                kMaxEmptySamples, ". Check its shape.");
  if (!FitShape(shape, input)) {
    // A model with a fixed batch takes that many rows at a time.
    const int batch = input.rank() > 0 ? input.shape[0] : 0;
    shape.insert(shape.begin(), batch);
    if (batch <= 1 || size % batch != 0 || !FitShape(shape, input)) {
      return wrong_shape;
    }
    size /= batch;
  }
  const bool holds_pixels = array.type() == ElementType::UINT8;
  auto source =
      std::make_unique<Array>(path, std::move(array), size, shape, to);
  if (holds_pixels) QCAST_RETURN_IF_ERROR(source->ScalePixels());
  return source;
}

absl::StatusOr<NpyReader> OpenRaw(const std::string& path,
                                  const Destination& to) {
  QCAST_ASSIGN_OR_RETURN(StoredBytes bytes, OpenBytes(path));
  const ElementType type = to.format.raw_type.value_or(to.input.type);
  const uint64_t sample_size = to.input.num_elements() * ByteWidth(type);
  QCAST_REQUIRE(
      sample_size > 0 && bytes.size > 0 && bytes.size % sample_size == 0, path,
      " has ", bytes.size, " bytes, and a sample of shape ",
      ToString(to.input.shape), " in ", ToString(type), " has ", sample_size,
      ". Give the type of its values with --raw-type.");
  std::vector<int64_t> shape = {static_cast<int64_t>(bytes.size / sample_size)};
  shape.insert(shape.end(), to.input.shape.begin(), to.input.shape.end());
  return NpyReader::Raw(std::move(bytes), type, std::move(shape));
}

absl::StatusOr<std::unique_ptr<Source>> RawSource(const std::string& path,
                                                  const Destination& to) {
  QCAST_ASSIGN_OR_RETURN(NpyReader array, OpenRaw(path, to));
  QCAST_ASSIGN_OR_RETURN(std::unique_ptr<Source> source,
                         ArraySource(path, std::move(array), to));
  source->kind = Source::Kind::kRaw;
  // Values of another type would only change the count.
  if (!to.format.raw_type) {
    source->notes.push_back(absl::StrCat(
        BaseName(path), " is read as ", source->size(), " samples of ",
        ToString(to.input.type), ". Confirm or change that with --raw-type."));
  }
  return source;
}

}  // namespace qcast
