#include "data/params.h"

#include <cstring>

#include "base/json.h"
#include "data/npy.h"

namespace qcast {
namespace {

absl::StatusOr<Tensor> ReadEntry(const json::Field& entry, const Buffer& data) {
  using enum ElementType;
  Tensor array;
  std::vector<int64_t> sizes;
  std::vector<int64_t> ends;
  const auto list = [](std::vector<int64_t>& numbers) {
    return [&numbers](const json::Field& field) {
      return field.ReadList(numbers,
                            [](const json::Field& item, int64_t& number) {
                              return item.Read(number);
                            });
    };
  };
  QCAST_RETURN_IF_ERROR(entry.Require({"dtype", "shape", "data_offsets"}));
  QCAST_RETURN_IF_ERROR(
      json::ReadObject(entry,
                       {{"dtype", json::Into(array.type, {{"F64", FLOAT64},
                                                          {"F32", FLOAT32},
                                                          {"F16", FLOAT16},
                                                          {"BF16", BFLOAT16},
                                                          {"I64", INT64},
                                                          {"I32", INT32},
                                                          {"I16", INT16},
                                                          {"I8", INT8},
                                                          {"U64", UINT64},
                                                          {"U32", UINT32},
                                                          {"U16", UINT16},
                                                          {"U8", UINT8},
                                                          {"BOOL", BOOL}})},
                        {"shape", list(sizes)},
                        {"data_offsets", list(ends)}},
                       json::Skip));
  QCAST_ASSIGN_OR_RETURN(array.shape, At(CheckedShape(sizes), entry.path()));
  QCAST_REQUIRE(ends.size() == 2 && ends[0] >= 0 && ends[1] >= ends[0] &&
                    ends[1] - ends[0] == array.num_bytes(),
                "'", entry.path(),
                "' does not have the bytes that its shape needs");
  QCAST_REQUIRE(std::cmp_less_equal(ends[1], data.size()),
                "it is truncated. Copy or download it again.");
  array.data = data.Slice(ends[0], array.num_bytes());
  if (reinterpret_cast<uintptr_t>(array.data.data()) % ByteWidth(array.type) !=
      0) {
    const std::string_view bytes = array.data.view();
    array.data = Buffer::Own(std::vector<char>(bytes.begin(), bytes.end()));
  }
  return array;
}

// The size of a header in JSON, that header, and the arrays' bytes.
absl::StatusOr<Params> ReadSafetensors(const Buffer& file) {
  uint64_t size = 0;
  QCAST_REQUIRE(file.size() > sizeof(size) && file.data()[sizeof(size)] == '{',
                "it is neither an .npz nor a safetensors file");
  std::memcpy(&size, file.data(), sizeof(size));
  QCAST_REQUIRE(size <= file.size() - sizeof(size),
                "it is truncated. Copy or download it again.");
  QCAST_ASSIGN_OR_RETURN(const json::Json header,
                         json::Parse(file.view().substr(sizeof(size), size)));
  const Buffer data =
      file.Slice(sizeof(size) + size, file.size() - sizeof(size) - size);
  Params params;
  QCAST_RETURN_IF_ERROR(json::Field(header, "")
                            .ForEachMember([&](const std::string& name,
                                               const json::Field& entry) {
                              if (name == "__metadata__")
                                return absl::OkStatus();
                              QCAST_ASSIGN_OR_RETURN(params.emplace_back(),
                                                     ReadEntry(entry, data));
                              params.back().name = name;
                              return absl::OkStatus();
                            }));
  return params;
}

absl::StatusOr<Params> ReadNpz(const InputFile& input) {
  QCAST_ASSIGN_OR_RETURN(std::vector<NpyReader> arrays, OpenArrays(input));
  Params params;
  for (NpyReader& array : arrays) {
    QCAST_REQUIRE(
        array.type_status().ok(), input.path, ": '", array.name(),
        "' holds no plain numbers. Save each array under its own path, "
        "and bfloat16 as float32.");
    QCAST_ASSIGN_OR_RETURN(params.emplace_back(),
                           At(array.ReadAll(), input.path));
    params.back().name = array.name();
  }
  return params;
}

}  // namespace

absl::StatusOr<Params> ReadParams(const InputFile& input) {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, input.Read());
  const bool is_zip =
      file.view().starts_with("PK\3\4") || file.view().starts_with("PK\5\6");
  QCAST_ASSIGN_OR_RETURN(
      Params params,
      is_zip ? ReadNpz(input) : At(ReadSafetensors(file), input.path));
  QCAST_REQUIRE(!params.empty(), input.path, " has no arrays");
  return params;
}

}  // namespace qcast
