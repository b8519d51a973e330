#include "data/bmp.h"

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>

namespace qcast {
namespace {

constexpr int kAlpha = 3;
constexpr size_t kFileHeader = 14;
// The sizes of the second header, which tell its versions apart.
constexpr uint32_t kCoreHeader = 12;
constexpr uint32_t kInfoHeader = 40;
constexpr uint32_t kHeaderWithAlpha = 56;

// Little-endian. Bytes beyond the end are zero.
uint32_t Number(std::string_view file, size_t at, size_t size = 4) {
  uint32_t number = 0;
  if (at < file.size()) file.copy(reinterpret_cast<char*>(&number), size, at);
  return number;
}

struct Header {
  int64_t width = 0;
  int64_t height = 0;  // Negative if the top row comes first.
  uint32_t bits = 0;
  size_t palette = 0;  // Where it starts, for up to 8 bits.
  size_t entry_size = 4;
  std::array<uint32_t, Pixels::kRgba> masks = {0xFF0000, 0xFF00, 0xFF, 0};
};

absl::StatusOr<Header> ReadHeader(std::string_view file) {
  const uint32_t size = Number(file, kFileHeader);
  QCAST_REQUIRE(size == kCoreHeader || size >= kInfoHeader,
                "its header is of no known kind");
  Header header = {.palette = kFileHeader + size};
  if (size == kCoreHeader) {
    header.width = Number(file, 18, 2);
    header.height = Number(file, 20, 2);
    header.bits = Number(file, 24, 2);
    header.entry_size = 3;
    return header;
  }
  header.width = static_cast<int32_t>(Number(file, 18));
  header.height = static_cast<int32_t>(Number(file, 22));
  header.bits = Number(file, 28, 2);
  constexpr uint32_t kPlain = 0;
  constexpr uint32_t kBitFields = 3;
  const uint32_t compression = Number(file, 30);
  QCAST_REQUIRE(compression == kPlain || compression == kBitFields,
                "it is a compressed BMP");
  if (compression == kBitFields) {
    for (int c = 0; c < (size < kHeaderWithAlpha ? kAlpha : Pixels::kRgba);
         ++c) {
      header.masks[c] = Number(file, kFileHeader + kInfoHeader + size_t{4} * c);
    }
  } else if (header.bits == 16) {
    header.masks = {0x7C00, 0x3E0, 0x1F, 0};
  } else if (header.bits == 32) {
    header.masks[kAlpha] = 0xFF000000;
  }
  return header;
}

// The bits under the mask, scaled to 8.
uint8_t MaskedBits(uint32_t colour, uint32_t mask) {
  if (mask == 0) return 0;
  const int shift = std::countr_zero(mask);
  return uint64_t{(colour & mask) >> shift} * 255 / (mask >> shift);
}

}  // namespace

absl::StatusOr<Pixels> DecodeBmp(std::string_view file) {
  QCAST_ASSIGN_OR_RETURN(const Header header, ReadHeader(file));
  const uint32_t bits = header.bits;
  QCAST_REQUIRE(bits == 24 || (std::has_single_bit(bits) && bits <= 32),
                "it has ", bits, " bits for a pixel");
  QCAST_REQUIRE(header.width > 0 && header.height != 0, "it has no pixels");
  const uint64_t rows = std::abs(header.height);
  const uint64_t stride = (header.width * bits + 31) / 32 * 4;
  const size_t start = Number(file, 10);
  QCAST_REQUIRE(start >= header.palette, "its pixels start within its header");
  // Some writers leave the last row without its padding.
  QCAST_REQUIRE(start + (rows - 1) * stride + (header.width * bits + 7) / 8 <=
                    file.size(),
                "it ends early");
  Pixels pixels;
  QCAST_REQUIRE(pixels.Allocate(header.width, rows), Pixels::kTooLarge);
  bool has_alpha = false;
  for (int y = 0; y < pixels.height; ++y) {
    const size_t row = start + stride * (header.height < 0 ? y : rows - 1 - y);
    for (int x = 0; x < pixels.width; ++x) {
      const uint64_t bit = uint64_t{bits} * x;
      uint32_t colour = Number(file, row + bit / 8, (bits + 7) / 8);
      if (bits <= 8) {
        const uint32_t index = (colour >> (8 - bits - bit % 8)) % (1 << bits);
        colour = Number(file, header.palette + index * header.entry_size, 3);
      }
      uint8_t* pixel = pixels.at(x, y);
      for (int c = 0; c < Pixels::kRgba; ++c)
        pixel[c] = MaskedBits(colour, header.masks[c]);
      has_alpha = has_alpha || pixel[kAlpha] != 0;
    }
  }
  // Writers that know no alpha leave its bits at zero.
  for (size_t i = kAlpha; !has_alpha && i < pixels.rgba.size();
       i += Pixels::kRgba) {
    pixels.rgba[i] = 255;
  }
  return pixels;
}

}  // namespace qcast
