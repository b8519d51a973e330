#include "formats/mlir/text.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/os/large.h"
#include "ir/rearrange.h"
#include "quant/type_text.h"

namespace qcast::mlir {
namespace {

using enum ElementType;

// Longer constants are written in hexadecimal digits.
constexpr int64_t kMostLiterals = 16;

// clang-format off
constexpr std::pair<ElementType, std::string_view> kElementNames[] = {
    {FLOAT32, "f32"}, {FLOAT16, "f16"}, {BFLOAT16, "bf16"}, {FLOAT64, "f64"},
    {FLOAT8_E4M3FN, "f8E4M3FN"}, {FLOAT8_E5M2, "f8E5M2"}, {BOOL, "i1"},
    {INT2, "i2"}, {INT4, "i4"}, {INT8, "i8"}, {INT16, "i16"}, {INT32, "i32"},
    {INT64, "i64"}, {UINT4, "ui4"}, {UINT8, "ui8"}, {UINT16, "ui16"},
    {UINT32, "ui32"}, {UINT64, "ui64"}, {COMPLEX64, "complex<f32>"},
    {COMPLEX128, "complex<f64>"}, {STRING, "!tf_type.string"},
    {RESOURCE, "!tf_type.resource"}, {VARIANT, "!tf_type.variant"}};
// clang-format on

std::string Nested(std::span<const std::string> items,
                   std::span<const int> shape) {
  if (shape.empty()) return items[0];
  const size_t size = items.size() / shape[0];
  std::vector<std::string> parts;
  for (size_t start = 0; start < items.size(); start += size) {
    parts.push_back(Nested(items.subspan(start, size), shape.subspan(1)));
  }
  return absl::StrCat("[", absl::StrJoin(parts, ", "), "]");
}

// None if hexadecimal digits are better.
std::vector<std::string> Literals(const Tensor& constant) {
  std::vector<std::string> items;
  // Releases of MLIR differ in how they pack truth values.
  if (constant.type == BOOL) {
    for (const uint8_t value : constant.values<uint8_t>())
      items.emplace_back(value != 0 ? "true" : "false");
    return items;
  }
  if (constant.num_elements() > kMostLiterals) return items;
  VisitElementType(constant.type, [&]<typename T>(T) {
    for (const T value : constant.values<T>()) {
      if constexpr (std::is_same_v<T, float>) {
        items.push_back(FloatText(value));
      } else if constexpr (std::is_integral_v<T>) {
        items.push_back(std::to_string(value));
      }
    }
  });
  return items;
}

}  // namespace

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool is_plain = absl::ascii_isprint(c) && c != '"' && c != '\\';
    quoted += is_plain ? std::string(1, c)
                       : absl::StrFormat("\\%02X", static_cast<uint8_t>(c));
  }
  return quoted + "\"";
}

void AppendHex(std::string_view bytes, std::string& text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  text += "\"0x";
  size_t next = text.size();
  text.resize(next + 2 * bytes.size());
  for (const uint8_t byte : bytes) {
    text[next++] = kDigits[byte / 16];
    text[next++] = kDigits[byte % 16];
  }
  text += '"';
  Evict(bytes);
}

std::string Hex(const Buffer& bytes) {
  std::string text;
  AppendHex(bytes.view(), text);
  return text;
}

std::string Braced(const char* before, const std::vector<std::string>& items) {
  return items.empty()
             ? ""
             : absl::StrCat(before, "{", absl::StrJoin(items, ", "), "}");
}

// MLIR writes infinity and NaN as their bits.
std::string FloatText(float value) {
  return std::isfinite(value)
             ? RealToString(value)
             : absl::StrFormat("0x%08X", std::bit_cast<uint32_t>(value));
}

std::string Location(const std::string& name) {
  return name.empty() ? "" : absl::StrCat(" loc(", Quoted(name), ")");
}

std::string ElementName(ElementType type) {
  for (const auto& [own, name] : kElementNames) {
    if (own == type) return std::string(name);
  }
  return absl::StrCat("!qcast.type<", static_cast<int>(type), ">");
}

std::optional<ElementType> FindElementName(std::string_view name) {
  if (name.starts_with("si")) name.remove_prefix(1);
  if (name.starts_with('!')) name = name.substr(0, name.find('<'));
  for (const auto& [type, own] : kElementNames) {
    if (own == name) return type;
  }
  return std::nullopt;
}

std::string TensorText(const Shape& shape, const std::string& element) {
  std::string text = "tensor<";
  for (const int size : shape) {
    absl::StrAppend(&text, size < 0 ? "?" : absl::StrCat(size), "x");
  }
  return absl::StrCat(text, element, ">");
}

void AppendElements(const Tensor& constant, std::string& text) {
  text += "dense<";
  if (const std::vector<std::string> items = Literals(constant);
      !items.empty()) {
    text += Nested(items, constant.shape);
  } else if (constant.num_elements() > 0) {
    AppendHex(Unpacked(constant).view(), text);
  }
  absl::StrAppend(
      &text, "> : ", TensorText(constant.shape, ElementName(constant.type)));
}

}  // namespace qcast::mlir
