#include "data/file_source.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "data/picture.h"
#include "data/pixels.h"
#include "data/recordings.h"
#include "data/sound.h"

namespace qcast {
namespace {

namespace fs = std::filesystem;
using enum FileKind;

constexpr int64_t kMaxEmptySamples = 1 << 20;

// Whether it is a link to a folder through which the walk has come.
bool LeadsBack(const fs::directory_entry& entry) {
  std::error_code ignored;
  if (!entry.is_symlink(ignored)) return false;
  for (fs::path folder = entry.path().parent_path(); folder.has_relative_path();
       folder = folder.parent_path()) {
    if (fs::equivalent(folder, entry.path(), ignored)) return true;
  }
  return false;
}

// A folder's samples are its files of the lowest rank, so that a stray .bin
// among pictures is none.
int Rank(const std::string& file) {
  const FileKind kind = KindOf(file);
  return static_cast<int>(kind == kPicture ? kNpy : kind);
}

// Relative to the folder, or its last part if `path` is the file itself.
std::string NameIn(const std::string& path, const std::string& file) {
  return file == path ? BaseName(file)
                      : fs::path(file).lexically_relative(path).string();
}

class StoredArray final : public Source {
 public:
  StoredArray(const std::string& path, NpyReader array, int64_t size,
              Shape shape, const Destination& to)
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

// A raw .bin file as an array of as many samples as it holds.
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

class Files final : public Source {
 public:
  Files(const std::string& path, std::vector<std::string> files,
        const Destination& to)
      : Source(Kind::kArrays, path, to), files_(std::move(files)) {}

  absl::Status Prepare() {
    if (KindOf(files_[0]) == kSound) return PrepareSounds();
    if (KindOf(files_[0]) == kRaw) kind = Kind::kRaw;
    const auto picture = std::ranges::find(files_, kPicture, KindOf);
    if (picture != files_.end()) return PreparePictures(*picture);
    // The first file that opens stands for all.
    for (const std::string& file : files_) {
      const absl::StatusOr<Tensor> first = Load(file);
      if (!first.ok()) continue;
      return first->type == ElementType::UINT8 ? ScalePixels()
                                               : absl::OkStatus();
    }
    return absl::OkStatus();
  }

  int64_t size() const override { return std::ssize(files_); }
  std::string Place(int64_t index) const override { return files_[index]; }
  std::string Name(int64_t index) const override {
    return NameIn(path, files_[index]);
  }
  // Each folder holds the steps of one recording.
  int64_t StreamStart(int64_t index) const override {
    const std::string& file = files_[index];
    return std::ranges::lower_bound(files_,
                                    file.substr(0, file.rfind('/') + 1)) -
           files_.begin();
  }
  bool has_files() const override { return true; }
  const SoundLayout& sound() const { return sound_; }

  absl::StatusOr<Finish> Take(int64_t index) override {
    return [this, &file = files_[index]]() -> absl::StatusOr<Tensor> {
      QCAST_ASSIGN_OR_RETURN(const Tensor values, Load(file));
      // The metadata's scale is for pixels alone.
      const bool is_spared = is_scaled_by_model_ && values.is_float();
      return AdaptToInput(
          values, to.input,
          is_spared ? Normalization() : to.scaling.normalization);
    };
  }

 private:
  absl::Status PreparePictures(const std::string& first) {
    kind = Kind::kPictures;
    QCAST_ASSIGN_OR_RETURN(picture_, PictureLayout::Of(to.input.open_shape()));
    picture_.resize = to.format.resize;
    picture_.bgr = to.scaling.bgr = to.format.bgr;
    const Normalization given = to.scaling.normalization;
    QCAST_RETURN_IF_ERROR(ScalePixels());
    is_scaled_by_model_ = given.empty() && to.is_scaled() && !lacks_scale;
    picture_.takes_bytes =
        is_scaled_by_model_ ||
        (given.empty() && to.input.type == ElementType::UINT8);
    is_deep = !picture_.takes_bytes &&
              IsDeepPicture(MapFile(first).value_or(Buffer()));
    QCAST_REQUIRE(!is_deep || !given.is_for_bytes(), NameIn(path, first),
                  " has 16 bits, so its values run to 65535, and ",
                  given.AsFlags(),
                  " is for 8 bits. Multiply those numbers by 257, as in --std "
                  "65535.");
    return absl::OkStatus();
  }

  absl::Status PrepareSounds() {
    // Nearly every model of speech or of other sounds takes this rate.
    constexpr int kUsualRate = 16000;
    kind = Kind::kSounds;
    QCAST_ASSIGN_OR_RETURN(sound_, SoundLayout::Of(to.input.open_shape()));
    sound_.is_pcm16 =
        to.input.type == ElementType::INT16 && !to.input.quantization;
    sound_.rate = to.format.sample_rate > 0
                      ? to.format.sample_rate
                      : to.metadata.value_or(InputMetadata()).sample_rate;
    sound_.resamples = sound_.rate > 0;
    // Otherwise the first sound that opens sets the rate for all.
    for (size_t i = 0; i < files_.size() && sound_.rate == 0; ++i) {
      const absl::StatusOr<SoundInfo> info = DescribeSound(files_[i]);
      if (!info.ok()) continue;
      sound_.rate = info->rate;
      if (info->frames == sound_.frames) break;
      const std::string facts = absl::StrCat(
          NameIn(path, files_[i]), " has ", info->frames, " frames at ",
          info->rate, " Hz, and the model does not say which rate input '",
          to.input.name, "' takes.");
      QCAST_REQUIRE(info->rate == kUsualRate, facts,
                    " Give it, as in --sample-rate ", kUsualRate,
                    "; --sample-rate ", info->rate,
                    " takes the sounds as they are.");
      notes.push_back(facts + " Confirm or change that with --sample-rate.");
    }
    to.scaling.sample_rate = sound_.rate;
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Load(const std::string& file) const {
    const FileKind own = KindOf(file);
    if (own == kSound) return LoadSound(file, sound_);
    if (own == kNpy) {
      QCAST_ASSIGN_OR_RETURN(std::vector<NpyReader> arrays, OpenArrays(file));
      return arrays[0].ReadAll();
    }
    if (own == kRaw) {
      QCAST_ASSIGN_OR_RETURN(NpyReader array, OpenRaw(file, to));
      QCAST_REQUIRE(array.shape()[0] == 1, "it has the bytes of ",
                    array.shape()[0],
                    " samples, and a file in a folder holds one. Give the "
                    "type of its values with --raw-type.");
      return array.Read(0, to.input.shape);
    }
    QCAST_ASSIGN_OR_RETURN(Tensor picture, LoadPicture(file, picture_));
    const int bits = BitWidth(picture.type);
    QCAST_REQUIRE((bits == 16) == is_deep, "it has ", bits,
                  " bits, and the first picture ", is_deep ? 16 : 8,
                  ", so no one scale fits both. Save all with one depth.");
    if (to.input.rank() == 3 && picture_.channels == 1) {
      picture.shape.pop_back();
    }
    return picture;
  }

  std::vector<std::string> files_;
  PictureLayout picture_;
  bool is_scaled_by_model_ = false;
  SoundLayout sound_;
};

}  // namespace

FileKind KindOf(const std::string& path) {
  static const auto* const kinds = new std::map<std::string, FileKind>{
      {".jpg", kPicture},  {".jpeg", kPicture}, {".jpe", kPicture},
      {".jfif", kPicture}, {".png", kPicture},  {".webp", kPicture},
      {".bmp", kPicture},  {".npy", kNpy},      {".wav", kSound},
      {".flac", kSound},   {".ogg", kSound},    {".oga", kSound},
      {".opus", kSound},   {".mp3", kSound},    {".bin", kRaw},
      {".csv", kTable},    {".tsv", kTable},    {".txt", kTable},
      {".avif", kUnread},  {".gif", kUnread},   {".heic", kUnread},
      {".pgm", kUnread},   {".ppm", kUnread},   {".tif", kUnread},
      {".tiff", kUnread},  {".m4a", kUnread}};
  const auto found =
      kinds->find(absl::AsciiStrToLower(fs::path(path).extension().string()));
  return found == kinds->end() ? kOther : found->second;
}

absl::StatusOr<std::vector<std::string>> ListFiles(const std::string& path) {
  if (std::error_code ignored; !fs::is_directory(path, ignored))
    return std::vector{path};
  return ListFiles(path, [](const std::string& file) {
    return KindOf(file) != kOther && KindOf(file) != kTable;
  });
}

absl::StatusOr<std::vector<std::string>> ListFiles(
    const std::string& path, bool (*is_wanted)(const std::string&)) {
  std::error_code error;
  if (!fs::is_directory(path, error))
    return std::vector(is_wanted(path) ? 1 : 0, path);
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(
           path, fs::directory_options::follow_directory_symlink, error);
       !error && entry != fs::recursive_directory_iterator();
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with('.') ||
        LeadsBack(*entry)) {
      entry.disable_recursion_pending();
    } else if (std::error_code ignored;
               is_wanted(entry->path()) && !entry->is_directory(ignored)) {
      files.push_back(entry->path());
    }
  }
  QCAST_REQUIRE(!error, "cannot read ", path, ": ", error.message(),
                ". Check the folder.");
  std::ranges::sort(files);
  return files;
}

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
      std::make_unique<StoredArray>(path, std::move(array), size, shape, to);
  if (holds_pixels) QCAST_RETURN_IF_ERROR(source->ScalePixels());
  return source;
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

absl::StatusOr<std::unique_ptr<Source>> FileSource(const std::string& path,
                                                   const Destination& to) {
  QCAST_ASSIGN_OR_RETURN(std::vector<std::string> all, ListFiles(path));
  const int rank = all.empty() ? 0 : Rank(std::ranges::min(all, {}, Rank));
  std::vector<std::string> files;
  std::vector<std::string> others;
  for (std::string& file : all) {
    const bool is_sample = Rank(file) == rank && KindOf(file) != kUnread;
    (is_sample ? files : others).push_back(std::move(file));
  }
  QCAST_REQUIRE(!files.empty(), path,
                " holds no samples. Give JPEG, PNG, WebP, BMP, WAV, FLAC, Ogg, "
                "MP3, .npy or .bin files.");
  auto source = std::make_unique<Files>(path, std::move(files), to);
  if (!others.empty()) {
    source->notes.push_back(absl::StrCat(
        BaseName(path), ": ", others.size(),
        " files of other kinds are left out, such as ", NameIn(path, others[0]),
        ". Convert those that are samples."));
  }
  QCAST_RETURN_IF_ERROR(At(source->Prepare(), path));
  if (!to.is_streamed || source->kind == Source::Kind::kPictures) return source;
  const SoundLayout sound = source->sound();
  return AsRecordings(std::move(source), sound);
}

}  // namespace qcast
