#include "formats/mlir/elements.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "base/os/large.h"
#include "formats/mlir/scanner.h"
#include "ir/graph.h"
#include "ir/rearrange.h"
#include "quant/float16.h"

namespace qcast::mlir {
namespace {

using enum ElementType;

int WidthOf(ElementType type) { return std::max(ByteWidth(type), 1); }

template <typename T>
std::optional<T> ParseWhole(std::string_view text, int base) {
  T value = 0;
  const char* start = text.data();
  const char* end = start + text.size();
  const auto parsed = std::from_chars(start, end, value, base);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return value;
}

std::optional<uint64_t> ParseReal(std::string_view text, ElementType type) {
  double value = 0;
  const char* start = text.data();
  const char* end = start + text.size();
  const auto parsed = absl::from_chars(start, end, value);
  if (text.empty() || parsed.ptr != end) return std::nullopt;
  const auto single = static_cast<float>(value);
  if (type == FLOAT64) return std::bit_cast<uint64_t>(value);
  if (type == FLOAT32) return std::bit_cast<uint32_t>(single);
  return type == FLOAT16 ? ToFloat16(single) : ToBfloat16(single);
}

// Numbers in nested lists, whatever their shape, up to a comma outside them.
absl::StatusOr<Buffer> ReadLiterals(Scanner& in, ElementType type) {
  const ElementType part = type == COMPLEX64    ? FLOAT32
                           : type == COMPLEX128 ? FLOAT64
                                                : type;
  std::vector<char> bytes;
  for (int64_t depth = 0; !in.AtEnd();) {
    if (in.Accept("[") || in.Accept("(")) {
      ++depth;
    } else if (in.Accept("]") || in.Accept(")")) {
      --depth;
    } else if (in.Accept(",")) {
      if (depth == 0) break;
    } else {
      const std::string_view text =
          in.PeekWord().empty() ? in.Number() : in.Word();
      const std::optional<uint64_t> bits = ParseElement(text, part);
      QCAST_REQUIRE(in.ok() && bits, "its element ",
                    bytes.size() / WidthOf(type), " is no ", ToString(type));
      const auto all = std::bit_cast<std::array<char, sizeof(*bits)>>(*bits);
      bytes.insert(bytes.end(), all.begin(), all.begin() + WidthOf(part));
    }
  }
  return Buffer::Own(std::move(bytes));
}

absl::StatusOr<Buffer> ReadBytes(Scanner& in, ElementType type) {
  return in.Peek() == '"' ? ReadHex(in.String()) : ReadLiterals(in, type);
}

// Older releases of MLIR give eight truth values to a byte.
Buffer UnpackTruths(const Buffer& bits, int64_t count) {
  std::vector<uint8_t> truths(count);
  for (int64_t i = 0; i < count; ++i) {
    truths[i] = bits.As<uint8_t>()[i / 8] >> i % 8 & 1;
  }
  return Buffer::Own(std::move(truths));
}

absl::StatusOr<Buffer> ReadSparse(Scanner& in, const Tensor& type) {
  const int64_t width = WidthOf(type.type);
  QCAST_REQUIRE(type.num_elements() * width <= kMaxExpandedBytes,
                "it is too large");
  QCAST_ASSIGN_OR_RETURN(const Buffer places, ReadBytes(in, INT64));
  in.Accept(",");
  QCAST_ASSIGN_OR_RETURN(const Buffer values, ReadBytes(in, type.type));
  const std::span<const int64_t> indices = places.As<int64_t>();
  const int rank = std::max(type.rank(), 1);
  const int64_t count = std::ssize(indices) / rank;
  const bool is_splat = std::ssize(values) == width;
  QCAST_REQUIRE(indices.size() % rank == 0 &&
                    (is_splat || std::ssize(values) == count * width),
                "its indices do not fit its values");
  std::vector<char> bytes(type.num_elements() * width);
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = 0;
    for (int axis = 0; axis < type.rank(); ++axis) {
      const int64_t index = indices[i * rank + axis];
      QCAST_REQUIRE(index >= 0 && index < type.shape[axis], "its index ", index,
                    " is outside its shape");
      offset = offset * type.shape[axis] + index;
    }
    std::memcpy(&bytes[offset * width],
                values.data() + (is_splat ? 0 : i * width), width);
  }
  return Buffer::Own(std::move(bytes));
}

absl::StatusOr<Buffer> ReadResource(const Module& module, Scanner& in) {
  constexpr size_t kAlignmentDigits = 8;
  const std::string key = Unquote(in.Peek() == '"' ? in.String() : in.Word());
  const auto blob = module.resources.find(key);
  QCAST_REQUIRE(blob != module.resources.end(),
                "its values are left out of the text. Write the module again "
                "with all its constants.");
  // The blob starts with its alignment.
  QCAST_ASSIGN_OR_RETURN(const Buffer bytes, ReadHex(blob->second));
  const std::string_view rest =
      bytes.view().substr(std::min(kAlignmentDigits / 2, bytes.size()));
  return Buffer::Own(std::vector<char>(rest.begin(), rest.end()));
}

}  // namespace

std::optional<uint64_t> ParseElement(std::string_view text, ElementType type) {
  std::optional<uint64_t> bits;
  if (text.starts_with("0x")) {
    bits = ParseWhole<uint64_t>(text.substr(2), 16);
  } else if (type == FLOAT32 || type == FLOAT64 || IsHalf(type)) {
    return ParseReal(text, type);
  } else if (text == "true" || text == "false") {
    return text == "true";
  } else if (text.starts_with('-')) {
    const std::optional<int64_t> value = ParseWhole<int64_t>(text, 10);
    if (!value || *value >> (BitWidth(type) - 1) < -1) return std::nullopt;
    return value;
  } else {
    bits = ParseWhole<uint64_t>(text, 10);
  }
  if (!bits || std::cmp_greater(std::bit_width(*bits), BitWidth(type))) {
    return std::nullopt;
  }
  return bits;
}

absl::StatusOr<Buffer> ReadHex(std::string_view literal) {
  static constexpr auto kDigits = [] {
    std::array<int16_t, 256> digits{};
    digits.fill(-1);
    for (int16_t i = 0; i < 16; ++i) {
      digits["0123456789ABCDEF"[i]] = digits["0123456789abcdef"[i]] = i;
    }
    return digits;
  }();
  QCAST_REQUIRE(literal.starts_with("\"0x") && literal.size() % 2 == 0,
                "its string is not one of hexadecimal bytes");
  const std::string_view digits = literal.substr(3, literal.size() - 4);
  const LargeBlock block(digits.size() / 2);
  int seen = 0;
  for (size_t i = 0; i < digits.size() / 2; ++i) {
    const int high = kDigits[static_cast<uint8_t>(digits[2 * i])];
    const int low = kDigits[static_cast<uint8_t>(digits[2 * i + 1])];
    seen |= high | low;
    block.data()[i] = static_cast<char>(high * 16 + low);
  }
  QCAST_REQUIRE(seen >= 0, "its string is not one of hexadecimal bytes");
  Evict(digits);
  return block.buffer();
}

absl::StatusOr<Tensor> ReadElements(const Module& module,
                                    const Attribute& attribute) {
  using enum Attribute::Kind;
  const Attribute::Kind kind = attribute.kind;
  QCAST_REQUIRE(kind == kDense || kind == kSparse || kind == kResource,
                "it has no values");
  QCAST_REQUIRE(attribute.type.tensor && IsStatic(*attribute.type.tensor) &&
                    BitWidth(attribute.type.tensor->type) > 0,
                "qcast reads no constant of ",
                std::string(attribute.type.text));
  Tensor tensor = *attribute.type.tensor;
  Scanner in(attribute.text);
  const bool is_hex = in.Peek() == '"';
  QCAST_ASSIGN_OR_RETURN(Buffer bytes,
                         kind == kDense    ? ReadBytes(in, tensor.type)
                         : kind == kSparse ? ReadSparse(in, tensor)
                                           : ReadResource(module, in));
  const int64_t count = tensor.num_elements();
  const int64_t width = WidthOf(tensor.type);
  if (tensor.type == BOOL && is_hex && std::ssize(bytes) == (count + 7) / 8) {
    bytes = UnpackTruths(bytes, count);
  }
  if (std::ssize(bytes) == width && count != 1) {
    tensor.shape = {};
  } else {
    QCAST_REQUIRE(std::ssize(bytes) == count * width, "it has ",
                  bytes.size() / width, " values, and its shape needs ", count);
  }
  tensor.data = Packed(bytes, tensor.type);
  return tensor;
}

}  // namespace qcast::mlir
