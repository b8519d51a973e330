#include "data/npy.h"

#include <zip.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/pattern.h"
#include "formats/bundle/zip_writer.h"
#include "kernels/strided_loop.h"

namespace qcast {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kExtension = ".npy";
constexpr uint32_t kMaxHeaderSize = 1 << 16;
// So that equal arrays give equal files: 2 January 1980, which a zip can hold
// in any time zone.
constexpr uint16_t kDate = (1 << 5) | 2;

struct TypeCode {
  const char* code;
  ElementType type;
};
using enum ElementType;
constexpr TypeCode kTypeCodes[] = {
    {"f2", FLOAT16}, {"f4", FLOAT32}, {"f8", FLOAT64}, {"b1", BOOL},
    {"i1", INT8},    {"i2", INT16},   {"i4", INT32},   {"i8", INT64},
    {"u1", UINT8},   {"u2", UINT16},  {"u4", UINT32},  {"u8", UINT64}};

std::string TypeAdvice(char kind) {
  switch (kind) {
    case 'c':
      return "is complex. Save its real part or its magnitude";
    case 'O':
      return "holds Python objects. Save one array of numbers, or a folder "
             "with a .npy for each sample";
    case '[':
      return "has named fields. Convert it with "
             "numpy.lib.recfunctions.structured_to_unstructured";
    default:
      return "is not a plain number. Convert it with astype(numpy.float32)";
  }
}

absl::StatusOr<std::vector<NpyReader>> OpenArchive(const InputFile& input) {
  QCAST_ASSIGN_OR_RETURN(std::vector<StoredBytes> members,
                         OpenZipMembers(input));
  std::vector<NpyReader> arrays;
  for (StoredBytes& member : members) {
    if (!member.name.ends_with(kExtension) ||
        member.name.starts_with("__MACOSX/")) {
      continue;
    }
    member.name.resize(member.name.size() - kExtension.size());
    QCAST_ASSIGN_OR_RETURN(
        arrays.emplace_back(),
        At(NpyReader::Open(member), "array '", member.name, "'"));
  }
  QCAST_REQUIRE(!arrays.empty(),
                "it holds no array. Save the samples with numpy.savez.");
  return arrays;
}

absl::StatusOr<Buffer> EncodeHeader(const Tensor& array) {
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
  return Buffer::Own(file + header);
}

}  // namespace

absl::StatusOr<NpyReader> NpyReader::Open(StoredBytes bytes) {
  std::string start(kMagic.size() + 2, '\0');
  if (bytes.size >= start.size()) {
    QCAST_RETURN_IF_ERROR(bytes.read(0, start.data(), start.size()));
  }
  QCAST_REQUIRE(start.starts_with(kMagic),
                "not a NumPy file. Give a .npy, .npz, .csv or .bin file, or a "
                "folder of pictures or sounds.");
  const size_t length_size = start[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  QCAST_RETURN_IF_ERROR(
      bytes.read(start.size(), reinterpret_cast<char*>(&length), length_size));
  if (length > kMaxHeaderSize) return Damaged("its header is too long");
  NpyReader reader;
  reader.start_ = start.size() + length_size + length;
  if (reader.start_ > bytes.size) return Damaged();
  std::string header(length, '\0');
  QCAST_RETURN_IF_ERROR(
      bytes.read(reader.start_ - length, header.data(), length));
  reader.bytes_ = std::move(bytes);
  QCAST_RETURN_IF_ERROR(reader.ParseHeader(header));
  return reader;
}

NpyReader NpyReader::Raw(StoredBytes bytes, ElementType type,
                         std::vector<int64_t> shape) {
  NpyReader reader;
  reader.bytes_ = std::move(bytes);
  reader.type_ = type;
  reader.width_ = ByteWidth(type);
  reader.shape_ = std::move(shape);
  return reader;
}

absl::Status NpyReader::ParseType(const std::string& header) {
  const auto type =
      Pattern::Constant(
          R"(descr['"]\s*:\s*(?:['"]([<>|=]?)([\w\[\]]+)['"]|(\[)))")
          .Match(header);
  if (!type) return Damaged("its header is not NumPy's");
  const std::string code((*type)[2]);
  const std::string fields((*type)[3]);
  is_big_endian_ = (*type)[1] == ">";
  // As in NumPy, a long double is taken to be this kind of machine's.
  if (code == absl::StrCat("f", sizeof(long double))) {
    type_ = FLOAT64;
    width_ = sizeof(long double);
    return absl::OkStatus();
  }
  const auto* known = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  QCAST_REQUIRE(known != std::end(kTypeCodes), "its dtype ",
                code.empty() ? "" : "'" + code + "' ",
                TypeAdvice((code + fields)[0]), ".");
  type_ = known->type;
  width_ = ByteWidth(type_);
  return absl::OkStatus();
}

absl::Status NpyReader::ParseHeader(const std::string& header) {
  const auto fortran =
      Pattern::Constant(R"(fortran_order['"]\s*:\s*(True|False))")
          .Match(header);
  const auto shape =
      Pattern::Constant(R"(shape['"]\s*:\s*\(([\d, L]*)\))").Match(header);
  if (!fortran || !shape) return Damaged("its header is not NumPy's");
  const std::string sizes((*shape)[1]);
  type_status_ = ParseType(header);
  double bytes = width_;
  double span = bytes;
  for (const auto size :
       absl::StrSplit(sizes, absl::ByAnyChar(", L"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(size, &shape_.emplace_back())) {
      return Damaged("its shape is too large");
    }
    bytes *= static_cast<double>(shape_.back());
    span *= static_cast<double>(std::max<int64_t>(shape_.back(), 1));
  }
  if (span > 1e18 || (type_status_.ok() &&
                      bytes > static_cast<double>(bytes_.size - start_))) {
    return Damaged();
  }
  is_column_major_ = (*fortran)[1] == "True" && shape_.size() > 1 && bytes > 0;
  return absl::OkStatus();
}

// Such an array has no row in one piece, so many rows are gathered at once.
absl::Status NpyReader::ReadColumnMajor(int64_t first, int64_t count,
                                        char* to) {
  constexpr int64_t kWindowBytes = 64 << 20;
  if (first < window_first_ ||
      (first + count - window_first_) * width_ > std::ssize(window_)) {
    // The stored order of a row's elements is that of its shape reversed.
    QCAST_ASSIGN_OR_RETURN(const Shape row,
                           CheckedShape({shape_.begin() + 1, shape_.end()}));
    Strides strides = StridesOf(row);
    std::ranges::reverse(strides);
    const int64_t row_size = NumElements(row);
    const int64_t top = first / row_size;
    const int64_t rows =
        std::min(std::max(kWindowBytes / (row_size * width_),
                          (first + count - 1) / row_size + 1 - top),
                 shape_[0] - top);
    window_first_ = top * row_size;
    window_.resize(rows * row_size * width_);
    std::string column(rows * width_, '\0');
    uint64_t offset = start_ + top * width_;
    absl::Status status;
    StridedLoop<1>({row.rbegin(), row.rend()}, {strides})
        .ForEach([&](const auto& at) {
          if (!status.ok()) return;
          status = bytes_.read(offset, column.data(), column.size());
          offset += shape_[0] * width_;
          for (int64_t i = 0; i < rows; ++i) {
            column.copy(&window_[(i * row_size + at[0]) * width_], width_,
                        i * width_);
          }
        });
    if (!status.ok()) window_.clear();
    QCAST_RETURN_IF_ERROR(status);
  }
  window_.copy(to, count * width_, (first - window_first_) * width_);
  return absl::OkStatus();
}

absl::StatusOr<Tensor> NpyReader::Read(int64_t first, const Shape& shape) {
  QCAST_RETURN_IF_ERROR(type_status_);
  const int64_t count = NumElements(shape);
  const size_t size = count * width_;
  // Unlike a vector, it does not clear the bytes that are about to be read.
  const std::shared_ptr<char[]> bytes(new char[size]);
  QCAST_RETURN_IF_ERROR(
      is_column_major_
          ? ReadColumnMajor(first, count, bytes.get())
          : bytes_.read(start_ + first * width_, bytes.get(), size));
  for (size_t i = 0; is_big_endian_ && i < size; i += width_) {
    std::reverse(bytes.get() + i, bytes.get() + i + width_);
  }
  Tensor array = {.name = name(),
                  .type = type_,
                  .shape = shape,
                  .data = Buffer(bytes, bytes.get(), size)};
  if (width_ > ByteWidth(type_)) {
    const std::span<const long double> wide = array.values<long double>();
    array.data = Buffer::Own(std::vector<double>(wide.begin(), wide.end()));
  }
  return array;
}

absl::StatusOr<Tensor> NpyReader::ReadAll() {
  QCAST_ASSIGN_OR_RETURN(const Shape shape, CheckedShape(shape_));
  return Read(0, shape);
}

absl::StatusOr<std::vector<NpyReader>> OpenArrays(const InputFile& input) {
  QCAST_ASSIGN_OR_RETURN(StoredBytes file, OpenBytes(input));
  // A zip starts with "PK", and a .npy with a byte that is no letter.
  if (char first = 0; file.read(0, &first, 1).ok() && first == 'P') {
    return At(OpenArchive(input), input.path);
  }
  std::vector<NpyReader> arrays(1);
  QCAST_ASSIGN_OR_RETURN(arrays[0],
                         At(NpyReader::Open(std::move(file)), input.path));
  return arrays;
}

absl::StatusOr<std::vector<NpyReader>> OpenArrays(const std::string& path,
                                                  const NamedArrays& arrays) {
  if (!arrays.contains(path)) return OpenArrays(path);
  const Tensor& array = arrays.at(path);
  QCAST_ASSIGN_OR_RETURN(StoredBytes bytes,
                         OpenBytes({path, {{path, array.data}}}));
  return std::vector{NpyReader::Raw(std::move(bytes), array.type,
                                    {array.shape.begin(), array.shape.end()})};
}

absl::StatusOr<std::vector<Buffer>> EncodeNpz(
    const std::vector<Tensor>& arrays) {
  QCAST_REQUIRE(!arrays.empty(), "there is no array to write");
  ZipWriter writer;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Tensor& array = arrays[i];
    QCAST_ASSIGN_OR_RETURN(const Buffer header, EncodeHeader(array));
    QCAST_RETURN_IF_ERROR(
        writer.Add(array.name + std::string(kExtension),
                   {header, array.data.Slice(0, array.num_bytes())}));
    zip_file_set_dostime(writer.archive(), i, 0, kDate, 0);
  }
  QCAST_ASSIGN_OR_RETURN(std::string bytes, std::move(writer).Finish());
  return std::vector{Buffer::Own(std::move(bytes))};
}

}  // namespace qcast
