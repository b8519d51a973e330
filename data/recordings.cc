#include "data/recordings.h"

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "data/file_source.h"
#include "data/npy.h"

namespace qcast {
namespace {

// `length` values along an axis.
Tensor Window(const Tensor& all, int axis, int64_t start, int length) {
  const int64_t inner =
      NumElements(all.shape, axis + 1, all.rank()) * ByteWidth(all.type);
  std::string bytes;
  for (int64_t outer = 0; outer < NumElements(all.shape, 0, axis); ++outer) {
    bytes += all.data.view().substr((outer * all.shape[axis] + start) * inner,
                                    length * inner);
  }
  Tensor window = all;
  window.shape[axis] = length;
  window.data = Buffer::Own(std::vector(bytes.begin(), bytes.end()));
  return window;
}

class Recordings final : public Source {
 public:
  Recordings(const Source& whole, SoundLayout sound)
      : Source(whole), sound_(std::move(sound)) {
    for (int64_t file = 0; file < whole.size(); ++file) {
      files_.push_back({whole.Place(file), whole.Name(file), size_});
      size_ += std::max<int64_t>(CountSteps(files_.back().path), 1);
    }
  }

  int64_t size() const override { return size_; }
  std::string Place(int64_t index) const override { return At(index).path; }
  std::string Name(int64_t index) const override {
    return absl::StrCat("step ", index - At(index).first, " of ",
                        At(index).name);
  }
  int64_t StreamStart(int64_t index) const override { return At(index).first; }
  bool has_files() const override { return true; }

  absl::StatusOr<Finish> Take(int64_t index) override {
    return [this, index]() -> absl::StatusOr<Tensor> {
      const File& file = At(index);
      QCAST_ASSIGN_OR_RETURN(Tensor values, Load(file.path));
      const int64_t step = index - file.first;
      if (kind == Kind::kSounds) {
        values = Window(values, sound_.time_axis, step * sound_.frames,
                        sound_.frames);
      } else if (HoldsRows(values.shape)) {
        values = Window(values, 0, step, 1);
        values.shape.erase(values.shape.begin());
      }
      return AdaptToInput(values, to.input, to.scaling.normalization);
    };
  }

 private:
  struct File {
    std::string path;
    std::string name;
    int64_t first;  // The index of its first step.
  };

  const File& At(int64_t index) const {
    return *(std::ranges::upper_bound(files_, index, {}, &File::first) - 1);
  }

  bool HoldsRows(const Shape& shape) const {
    return !shape.empty() && shape[0] > 0 && !FitShape(shape, to.input) &&
           FitShape({shape.begin() + 1, shape.end()}, to.input);
  }

  // Zero for a file that does not open. Loading it says why.
  int64_t CountSteps(const std::string& file) const {
    if (kind == Kind::kSounds) {
      const absl::StatusOr<SoundInfo> info = DescribeSound(file);
      if (!info.ok() || sound_.frames <= 0) return 0;
      return static_cast<int64_t>(static_cast<double>(info->frames) *
                                  sound_.rate / info->rate / sound_.frames);
    }
    if (KindOf(file) != FileKind::kNpy) return 0;
    const auto arrays = OpenArrays(file);
    const auto shape =
        arrays.ok() ? CheckedShape((*arrays)[0].shape()) : arrays.status();
    return shape.ok() && HoldsRows(*shape) ? (*shape)[0] : 0;
  }

  absl::StatusOr<Tensor> Decode(const std::string& file) const {
    if (kind != Kind::kSounds) {
      QCAST_ASSIGN_OR_RETURN(std::vector<NpyReader> arrays, OpenArrays(file));
      return arrays[0].ReadAll();
    }
    SoundLayout all = sound_;
    all.windows = std::max<int64_t>(CountSteps(file), 1);
    return LoadSound(file, all);
  }

  // Steps come in order, so only the last file is kept.
  absl::StatusOr<Tensor> Load(const std::string& file) {
    const std::scoped_lock lock(loading_);
    if (std::exchange(last_file_, file) != file) last_ = Decode(file);
    return last_;
  }

  SoundLayout sound_;
  std::vector<File> files_;
  int64_t size_ = 0;
  std::mutex loading_;
  std::string last_file_;
  absl::StatusOr<Tensor> last_;
};

}  // namespace

std::unique_ptr<Source> AsRecordings(std::unique_ptr<Source> whole,
                                     const SoundLayout& sound) {
  auto recordings = std::make_unique<Recordings>(*whole, sound);
  if (recordings->size() == whole->size()) return whole;
  return recordings;
}

}  // namespace qcast
