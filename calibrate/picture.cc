#include "calibrate/picture.h"

#include <png.h>
#include <stb_image_resize.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <vector>

#include "base/file.h"
// It needs <cstdio> first.
#include <jerror.h>
#include <jpeglib.h>

namespace qcast {
namespace {

constexpr int kRgba = 4;
constexpr uint64_t kMaxPixels = uint64_t{1} << 28;

struct Pixels {
  bool Allocate(uint64_t new_width, uint64_t new_height) {
    if (new_width * new_height > kMaxPixels) return false;
    width = static_cast<int>(new_width);
    height = static_cast<int>(new_height);
    rgba.resize(new_width * new_height * kRgba);
    return true;
  }

  int width = 0;
  int height = 0;
  std::vector<uint8_t> rgba;
};

absl::Status Undecodable(const char* cause) {
  return Invalid("cannot decode the picture (", cause,
                 "). Replace or remove it.");
}

// libjpeg reports an error by calling a function that must not return.
struct JpegErrors : jpeg_error_mgr {
  static void Fail(j_common_ptr decoder) {
    auto* errors = static_cast<JpegErrors*>(decoder->err);
    errors->format_message(decoder, errors->message.data());
    std::longjmp(errors->resume, 1);
  }

  // It only warns of a truncated file, and paints the rest grey.
  static void Warn(j_common_ptr decoder, int level) {
    const int code = decoder->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER)) {
      Fail(decoder);
    }
  }

  std::jmp_buf resume;
  std::array<char, JMSG_LENGTH_MAX> message;
};

// Nothing here has a destructor, which the jump would skip.
bool DecodeJpegInto(const Buffer& file, jpeg_decompress_struct& decoder,
                    JpegErrors& errors, Pixels& pixels) {
  if (setjmp(errors.resume) != 0) return false;
  jpeg_create_decompress(&decoder);
  jpeg_mem_src(&decoder, file.As<uint8_t>().data(), file.size());
  jpeg_read_header(&decoder, TRUE);
  const bool is_cmyk = decoder.out_color_space == JCS_CMYK;
  if (!is_cmyk) decoder.out_color_space = JCS_EXT_RGBA;
  if (!pixels.Allocate(decoder.image_width, decoder.image_height)) {
    ERREXIT1(&decoder, JERR_IMAGE_TOO_BIG, 16384);
  }
  jpeg_start_decompress(&decoder);
  while (decoder.output_scanline < decoder.output_height) {
    uint8_t* row =
        &pixels.rgba[size_t{decoder.output_scanline} * pixels.width * kRgba];
    jpeg_read_scanlines(&decoder, &row, 1);
  }
  // The inks are stored inverted, so each colour is its ink times black.
  for (size_t i = 0; is_cmyk && i < pixels.rgba.size(); ++i) {
    const int black = pixels.rgba[i | 3];
    pixels.rgba[i] =
        i % kRgba == 3 ? 255 : (pixels.rgba[i] * black + 127) / 255;
  }
  return true;
}

absl::StatusOr<Pixels> DecodeJpeg(const Buffer& file) {
  JpegErrors errors{};
  jpeg_decompress_struct decoder{};
  decoder.err = jpeg_std_error(&errors);
  errors.error_exit = JpegErrors::Fail;
  errors.emit_message = JpegErrors::Warn;
  Pixels pixels;
  const bool decoded = DecodeJpegInto(file, decoder, errors, pixels);
  jpeg_destroy_decompress(&decoder);
  if (!decoded) return Undecodable(errors.message.data());
  return pixels;
}

absl::StatusOr<Pixels> DecodePng(const Buffer& file) {
  png_image image{.version = PNG_IMAGE_VERSION};
  if (png_image_begin_read_from_memory(&image, file.data(), file.size()) == 0) {
    return Undecodable(image.message);
  }
  image.format = PNG_FORMAT_RGBA;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  Pixels pixels;
  if (!pixels.Allocate(image.width, image.height)) {
    png_image_free(&image);
    return Undecodable("it is too large");
  }
  if (png_image_finish_read(&image, nullptr, pixels.rgba.data(), 0, nullptr) ==
      0) {
    return Undecodable(image.message);
  }
  return pixels;
}

// A triangle filter as wide as the reduction: Pillow's BILINEAR.
absl::StatusOr<Pixels> Stretch(Pixels from, int width, int height) {
  if (from.width == width && from.height == height) return from;
  Pixels to;
  if (!to.Allocate(width, height) ||
      stbir_resize_uint8_generic(
          from.rgba.data(), from.width, from.height, 0, to.rgba.data(), width,
          height, 0, kRgba, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
          STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr) == 0) {
    return Undecodable("it cannot be resized");
  }
  return to;
}

Tensor Arrange(const Pixels& pixels, const PictureLayout& layout) {
  const size_t count = pixels.rgba.size() / kRgba;
  std::vector<uint8_t> values(count * layout.channels);
  for (size_t i = 0; i < count; ++i) {
    const uint8_t* pixel = &pixels.rgba[i * kRgba];
    // ITU-R 601 luma.
    const int grey =
        (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2] + 500) / 1000;
    for (int c = 0; c < layout.channels; ++c) {
      values[layout.channels_first ? c * count + i : i * layout.channels + c] =
          layout.channels == 1 ? grey : pixel[c];
    }
  }
  Shape shape = {pixels.height, pixels.width};
  shape.insert(layout.channels_first ? shape.begin() : shape.end(),
               layout.channels);
  return MakeConstant("", ElementType::UINT8, shape, std::move(values));
}

}  // namespace

absl::StatusOr<PictureLayout> PictureLayout::Of(const Shape& shape) {
  const auto is_channels = [](int size) {
    return size == 1 || size == 3 || size == kRgba;
  };
  if (shape.size() >= 3 && std::ranges::count(shape, 0) == 0) {
    const bool is_single = std::abs(shape[0]) == 1;
    const auto last = shape.end() - 3;
    if (shape.size() == 3 && is_single) {
      return PictureLayout{last[1], last[2], 1};
    }
    if (shape.size() == 3 || (shape.size() == 4 && is_single)) {
      if (is_channels(last[2])) return PictureLayout{last[0], last[1], last[2]};
      if (is_channels(last[0])) {
        return PictureLayout{last[1], last[2], last[0], true};
      }
    }
  }
  return Invalid("an input of shape ", ToString(shape),
                 " does not take a picture. Give its samples as .npy or .npz.");
}

absl::StatusOr<Tensor> LoadPicture(const std::string& path,
                                   const PictureLayout& layout) {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, MapFile(path));
  QCAST_ASSIGN_OR_RETURN(Pixels pixels, file.view().starts_with("\x89PNG")
                                            ? DecodePng(file)
                                            : DecodeJpeg(file));
  const int width = layout.width < 0 ? pixels.width : layout.width;
  const int height = layout.height < 0 ? pixels.height : layout.height;
  QCAST_ASSIGN_OR_RETURN(pixels, Stretch(std::move(pixels), width, height));
  return Arrange(pixels, layout);
}

}  // namespace qcast
