#include "calibrate/npy.h"

#include <re2/re2.h>
#include <zip.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "kernels/strided_loop.h"

namespace qcast {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kExtension = ".npy";
constexpr uint32_t kMaxHeaderSize = 1 << 16;

struct TypeCode {
  const char* code;
  ElementType type;
};
using enum ElementType;
constexpr TypeCode kTypeCodes[] = {
    {"f2", FLOAT16}, {"f4", FLOAT32}, {"f8", FLOAT64}, {"b1", BOOL},
    {"i1", INT8},    {"i2", INT16},   {"i4", INT32},   {"i8", INT64},
    {"u1", UINT8},   {"u2", UINT16},  {"u4", UINT32},  {"u8", UINT64}};

absl::Status Damaged(const std::string& cause = "it ends early") {
  return Invalid("the file is truncated or damaged (", cause,
                 "). Save or copy it again.");
}

// Unlike a vector, it does not clear the bytes that are about to be read.
absl::StatusOr<Buffer> ReadBuffer(const NpyReader::ReadBytes& read, size_t size,
                                  int reversed_width = 1) {
  const std::shared_ptr<char[]> bytes(new char[size]);
  QCAST_RETURN_IF_ERROR(read(bytes.get(), size));
  for (size_t i = 0; reversed_width > 1 && i < size; i += reversed_width) {
    std::reverse(bytes.get() + i, bytes.get() + i + reversed_width);
  }
  return Buffer(bytes, bytes.get(), size);
}

absl::StatusOr<std::vector<NpyReader>> OpenArchive(const std::string& path) {
  zip_t* opened = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  if (opened == nullptr) return Damaged("it is not a whole zip");
  const std::shared_ptr<zip_t> archive(opened, zip_discard);
  std::vector<NpyReader> arrays;
  for (int64_t index = 0; index < zip_get_num_entries(opened, 0); ++index) {
    zip_stat_t info;
    if (zip_stat_index(opened, index, 0, &info) != 0) {
      return Damaged(zip_strerror(opened));
    }
    std::string name = info.name;
    if (!name.ends_with(kExtension)) continue;
    name.resize(name.size() - kExtension.size());
    zip_file_t* member = zip_fopen_index(opened, index, 0);
    if (member == nullptr) return Damaged(zip_strerror(opened));
    const std::shared_ptr<zip_file_t> file(
        member, [archive](zip_file_t* f) { zip_fclose(f); });
    const auto read = [file, left = info.size](char* to, size_t size) mutable {
      const zip_int64_t count = zip_fread(file.get(), to, size);
      if (count >= 0 && std::cmp_not_equal(count, size)) return Damaged();
      left -= size;
      // Only a read past the end makes libzip compare the checksum.
      char extra = 0;
      if (count < 0 || (left == 0 && zip_fread(file.get(), &extra, 1) < 0)) {
        return Damaged(zip_file_strerror(file.get()));
      }
      return absl::OkStatus();
    };
    QCAST_ASSIGN_OR_RETURN(
        arrays.emplace_back(),
        At(NpyReader::Open(name, read, info.size), "array '", name, "'"));
  }
  QCAST_REQUIRE(!arrays.empty(),
                "it holds no array. Save the samples with numpy.savez.");
  return arrays;
}

absl::StatusOr<std::string> EncodeNpy(const Tensor& array) {
  const auto* code = std::ranges::find(kTypeCodes, array.type, &TypeCode::type);
  if (code == std::end(kTypeCodes)) {
    return Unsupported("NumPy has no type for '", array.name, "' (",
                       ToString(array.type), ")");
  }
  std::string header = absl::StrCat("{'descr': '<", code->code,
                                    "', 'fortran_order': False, 'shape': (");
  for (const int size : array.shape) absl::StrAppend(&header, size, ", ");
  header += ")}";
  // With the ten bytes before it, the header fills a multiple of 64.
  header.resize((header.size() + 10 + 64) / 64 * 64 - 10, ' ');
  header.back() = '\n';
  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size()),
           static_cast<char>(header.size() >> 8)};
  file += header;
  file += array.data.view().substr(0, array.num_bytes());
  return file;
}

}  // namespace

absl::StatusOr<NpyReader> NpyReader::Open(std::string name, ReadBytes read,
                                          uint64_t file_size) {
  NpyReader reader;
  reader.name_ = std::move(name);
  reader.read_ = std::move(read);
  std::string start(kMagic.size() + 2, '\0');
  QCAST_REQUIRE(
      reader.read_(start.data(), start.size()).ok() &&
          start.starts_with(kMagic),
      "not a NumPy file. Give a .npy, an .npz or a folder of pictures.");
  const size_t length_size = start[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  QCAST_RETURN_IF_ERROR(
      reader.read_(reinterpret_cast<char*>(&length), length_size));
  if (length > kMaxHeaderSize) return Damaged("its header is too long");
  std::string header(length, '\0');
  QCAST_RETURN_IF_ERROR(reader.read_(header.data(), length));
  QCAST_RETURN_IF_ERROR(reader.ParseHeader(
      header, file_size - start.size() - length_size - length));
  return reader;
}

absl::Status NpyReader::ParseHeader(const std::string& header,
                                    uint64_t data_size) {
  static const LazyRE2 kType = {R"('descr'\s*:\s*'([<>|=]?)(\w+)')"};
  static const LazyRE2 kOrder = {R"('fortran_order'\s*:\s*(True|False))"};
  static const LazyRE2 kShape = {R"('shape'\s*:\s*\(([\d, L]*)\))"};
  std::string endianness;
  std::string code;
  std::string is_column_major;
  std::string sizes;
  if (!RE2::PartialMatch(header, *kOrder, &is_column_major) ||
      !RE2::PartialMatch(header, *kShape, &sizes)) {
    return Damaged("its header is not NumPy's");
  }
  RE2::PartialMatch(header, *kType, &endianness, &code);
  const auto* known = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  QCAST_REQUIRE(
      known != std::end(kTypeCodes), "its dtype '", code,
      "' is not a plain number. Convert it with astype(numpy.float32).");
  type_ = known->type;
  is_big_endian_ = endianness == ">";
  double bytes = ByteWidth(type_);
  double span = bytes;
  for (const auto size :
       absl::StrSplit(sizes, absl::ByAnyChar(", L"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(size, &shape_.emplace_back())) {
      return Damaged("its shape is too large");
    }
    bytes *= static_cast<double>(shape_.back());
    span *= static_cast<double>(std::max<int64_t>(shape_.back(), 1));
  }
  if (bytes > static_cast<double>(data_size) || span > 1e18) return Damaged();
  return is_column_major == "True" ? LoadColumnMajor() : absl::OkStatus();
}

// Such an array has no sample in one piece, so all of it is held in memory.
absl::Status NpyReader::LoadColumnMajor() {
  QCAST_ASSIGN_OR_RETURN(const Shape shape, CheckedShape(shape_));
  const int64_t width = ByteWidth(type_);
  QCAST_ASSIGN_OR_RETURN(const Buffer stored,
                         ReadBuffer(read_, NumElements(shape) * width));
  Strides strides = StridesOf({shape.rbegin(), shape.rend()});
  std::ranges::reverse(strides);
  std::string ordered;
  StridedLoop<1>(shape, {strides}).ForEach([&](const auto& at) {
    ordered += stored.view().substr(at[0] * width, width);
  });
  read_ = [rest = Buffer::Own(std::move(ordered))](char* to,
                                                   size_t size) mutable {
    std::copy_n(rest.data(), size, to);
    rest = rest.Slice(size, rest.size() - size);
    return absl::OkStatus();
  };
  return absl::OkStatus();
}

absl::StatusOr<Tensor> NpyReader::Read(int64_t first, const Shape& shape) {
  constexpr int64_t kSkippedAtOnce = 1 << 16;
  const int width = ByteWidth(type_);
  while (position_ < first) {
    const int64_t count = std::min(first - position_, kSkippedAtOnce);
    QCAST_RETURN_IF_ERROR(ReadBuffer(read_, count * width).status());
    position_ += count;
  }
  Tensor array = {.name = name_, .type = type_, .shape = shape};
  QCAST_ASSIGN_OR_RETURN(array.data, ReadBuffer(read_, array.num_bytes(),
                                                is_big_endian_ ? width : 1));
  position_ += array.num_elements();
  return array;
}

absl::StatusOr<Tensor> NpyReader::ReadAll() {
  QCAST_ASSIGN_OR_RETURN(const Shape shape, CheckedShape(shape_));
  return Read(0, shape);
}

absl::StatusOr<std::vector<NpyReader>> OpenArrays(const std::string& path) {
  FILE* opened = std::fopen(path.c_str(), "rb");
  QCAST_REQUIRE(opened != nullptr, "cannot read ", path, ": ",
                std::generic_category().message(errno), ". Check the path.");
  const std::shared_ptr<FILE> file(opened, [](FILE* f) { std::fclose(f); });
  // A zip starts with "PK", and a .npy with a byte that is no letter.
  if (std::fgetc(opened) == 'P') {
    return At(OpenArchive(path), path);
  }
  const int64_t size =
      std::fseek(opened, 0, SEEK_END) == 0 ? std::ftell(opened) : -1;
  QCAST_REQUIRE(size >= 0 && std::fseek(opened, 0, SEEK_SET) == 0,
                "cannot read ", path,
                ": it is not a regular file. Save the data to a file.");
  const auto read = [file](char* to, size_t count) {
    return std::fread(to, 1, count, file.get()) == count ? absl::OkStatus()
                                                         : Damaged();
  };
  std::vector<NpyReader> arrays(1);
  QCAST_ASSIGN_OR_RETURN(arrays[0], At(NpyReader::Open("", read, size), path));
  return arrays;
}

absl::StatusOr<Buffer> EncodeNpz(const std::vector<Tensor>& arrays) {
  // 1 January 1980, so that equal arrays give equal files.
  constexpr zip_uint16_t kDosDate = (1 << 5) | 1;
  std::vector<std::string> members;
  for (const Tensor& array : arrays) {
    QCAST_ASSIGN_OR_RETURN(members.emplace_back(), EncodeNpy(array));
  }
  zip_source_t* memory = zip_source_buffer_create(nullptr, 0, 0, nullptr);
  const absl::Cleanup release = [memory] { zip_source_free(memory); };
  zip_source_keep(memory);
  zip_t* archive = zip_open_from_source(memory, ZIP_TRUNCATE, nullptr);
  bool ok = archive != nullptr;
  for (size_t i = 0; ok && i < arrays.size(); ++i) {
    const std::string name = arrays[i].name + std::string(kExtension);
    zip_source_t* source =
        zip_source_buffer(archive, members[i].data(), members[i].size(), 0);
    ok = zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_GUESS) >= 0 &&
         zip_set_file_compression(archive, i, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, i, 0, kDosDate, 0) == 0;
  }
  if (!ok || zip_close(archive) != 0) {
    zip_discard(archive);
    return absl::InternalError("cannot make the .npz archive");
  }
  members.clear();
  zip_stat_t info;
  QCAST_REQUIRE(
      zip_source_stat(memory, &info) == 0 && zip_source_open(memory) == 0,
      "there is no array to write");
  std::string bytes(info.size, '\0');
  zip_source_read(memory, bytes.data(), bytes.size());
  zip_source_close(memory);
  return Buffer::Own(std::move(bytes));
}

}  // namespace qcast
