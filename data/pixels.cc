#include "data/pixels.h"

#include <libexif/exif-data.h>
#include <png.h>
#include <webp/demux.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "data/bmp.h"
// It needs <cstdio> first.
#include <jerror.h>
#include <jpeglib.h>

namespace qcast {
namespace {

constexpr int kRgba = Pixels::kRgba;
constexpr const char* kTooLarge = Pixels::kTooLarge;
constexpr std::string_view kPngMark = "\x89PNG";
constexpr std::string_view kExifMark("Exif\0\0", 6);

absl::Status Undecodable(const std::string& cause) {
  return Invalid("cannot decode the picture (", cause,
                 "). Replace or remove it.");
}

// From 1, which is upright, to 8.
int Orientation(const std::string& exif) {
  if (exif.empty()) return 1;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(exif.data()),
                              exif.size()),
      exif_data_unref);
  if (data == nullptr) throw std::bad_alloc();
  const ExifEntry* entry =
      exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT ||
      entry->size < sizeof(ExifShort)) {
    return 1;
  }
  const int value =
      exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return value >= 1 && value <= 8 ? value : 1;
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

// By 1, 2, 4 or 8, for which libjpeg is quickest.
unsigned Reduction(int64_t width, int64_t height, const LeastSize& least) {
  unsigned factor = 8;
  while (factor > 1 &&
         (width / factor < least.width || height / factor < least.height)) {
    factor /= 2;
  }
  return factor;
}

// Nothing here has a destructor, which the jump would skip.
bool DecodeJpegInto(const Buffer& file, const LeastSize& least,
                    jpeg_decompress_struct& decoder, JpegErrors& errors,
                    Pixels& pixels) {
  if (setjmp(errors.resume) != 0) return false;
  jpeg_create_decompress(&decoder);
  jpeg_mem_src(&decoder, file.As<uint8_t>().data(), file.size());
  jpeg_save_markers(&decoder, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&decoder, TRUE);
  for (auto* marker = decoder.marker_list;
       marker != nullptr && pixels.exif.empty(); marker = marker->next) {
    const std::string_view data(reinterpret_cast<char*>(marker->data),
                                marker->data_length);
    if (data.starts_with(kExifMark)) pixels.exif = data;
  }
  const bool is_cmyk = decoder.out_color_space == JCS_CMYK;
  if (!is_cmyk) decoder.out_color_space = JCS_EXT_RGBA;
  // A progressive file takes memory by its whole size, at any scale.
  if (uint64_t{decoder.image_width} * decoder.image_height >
      Pixels::kMaxCount) {
    std::snprintf(errors.message.data(), errors.message.size(), kTooLarge);
    return false;
  }
  decoder.scale_num = 1;
  decoder.scale_denom =
      Transposes(Orientation(pixels.exif))
          ? Reduction(decoder.image_height, decoder.image_width, least)
          : Reduction(decoder.image_width, decoder.image_height, least);
  jpeg_calc_output_dimensions(&decoder);
  pixels.Allocate(decoder.output_width, decoder.output_height);
  pixels.whole_width = static_cast<int>(decoder.image_width);
  pixels.whole_height = static_cast<int>(decoder.image_height);
  jpeg_start_decompress(&decoder);
  while (decoder.output_scanline < decoder.output_height) {
    uint8_t* row = pixels.at(0, static_cast<int>(decoder.output_scanline));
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

absl::StatusOr<Pixels> DecodeJpeg(const Buffer& file, const LeastSize& least) {
  JpegErrors errors{};
  jpeg_decompress_struct decoder{};
  decoder.err = jpeg_std_error(&errors);
  errors.error_exit = JpegErrors::Fail;
  errors.emit_message = JpegErrors::Warn;
  const absl::Cleanup release = [&] { jpeg_destroy_decompress(&decoder); };
  Pixels pixels;
  if (!DecodeJpegInto(file, least, decoder, errors, pixels)) {
    return Undecodable(errors.message.data());
  }
  return pixels;
}

// libpng reports an error as libjpeg does.
struct PngInput {
  static void Read(png_structp decoder, png_bytep to, size_t count) {
    auto* input = static_cast<PngInput*>(png_get_io_ptr(decoder));
    if (count > input->rest.size()) png_error(decoder, "it ends early");
    input->rest.remove_prefix(
        input->rest.copy(reinterpret_cast<char*>(to), count));
  }

  static void Fail(png_structp decoder, png_const_charp message) {
    static_cast<PngInput*>(png_get_error_ptr(decoder))->message = message;
    png_longjmp(decoder, 1);
  }

  std::string_view rest;
  std::string message;
};

// With `as_classes`, a palette's indices and values of few bits stay as they
// are.
bool DecodePngInto(png_structp decoder, png_infop info, bool as_classes,
                   Pixels& pixels) {
  if (setjmp(png_jmpbuf(decoder)) != 0) return false;
  png_read_info(decoder, info);
  pixels.is_deep = png_get_bit_depth(decoder, info) == 16;
  if (!pixels.Allocate(png_get_image_width(decoder, info),
                       png_get_image_height(decoder, info))) {
    png_error(decoder, kTooLarge);
  }
  const bool is_narrow =
      as_classes && !pixels.is_deep && png_get_channels(decoder, info) == 1;
  if (is_narrow) {
    png_set_packing(decoder);
  } else {
    png_set_expand(decoder);
    png_set_gray_to_rgb(decoder);
    png_set_add_alpha(decoder, 0xFFFF, PNG_FILLER_AFTER);
  }
  const int passes = png_set_interlace_handling(decoder);
  png_read_update_info(decoder, info);
  for (int pass = 0; pass < passes; ++pass) {
    for (int y = 0; y < pixels.height; ++y) {
      png_read_row(decoder, pixels.at(0, y), nullptr);
    }
  }
  for (int y = 0; is_narrow && y < pixels.height; ++y) {
    for (int x = pixels.width - 1; x >= 0; --x)
      std::fill_n(pixels.at(x, y), kRgba, uint8_t{pixels.at(0, y)[x]});
  }
  png_read_end(decoder, info);
  png_uint_32 size = 0;
  if (png_bytep exif = nullptr; png_get_eXIf_1(decoder, info, &size, &exif)) {
    pixels.exif.assign(kExifMark).append(reinterpret_cast<char*>(exif), size);
  }
  return true;
}

absl::StatusOr<Pixels> DecodePng(const Buffer& file, bool as_classes = false) {
  PngInput input = {file.view()};
  png_structp decoder =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, &input, PngInput::Fail,
                             [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(decoder);
  const absl::Cleanup release = [&] {
    png_destroy_read_struct(&decoder, &info, nullptr);
  };
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(decoder, &input, PngInput::Read);
  Pixels pixels;
  if (!DecodePngInto(decoder, info, as_classes, pixels))
    return Undecodable(input.message);
  return pixels;
}

// Of an animation, the first frame.
absl::StatusOr<Pixels> DecodeWebp(const Buffer& file) {
  const WebPData data = {file.As<uint8_t>().data(), file.size()};
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  const absl::Status damaged = Undecodable("it is truncated or corrupt");
  WebPAnimInfo info{};
  if (WebPAnimDecoderGetInfo(decoder.get(), &info) == 0) return damaged;
  Pixels pixels;
  if (!pixels.Allocate(info.canvas_width, info.canvas_height)) {
    return Undecodable(kTooLarge);
  }
  uint8_t* rgba = nullptr;
  if (int time = 0; WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0) {
    return damaged;
  }
  std::copy_n(rgba, pixels.rgba.size(), pixels.rgba.begin());
  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(
          WebPAnimDecoderGetDemuxer(decoder.get()), "EXIF", 1, &exif)) {
    pixels.exif = absl::StrCat(
        std::string(kExifMark),
        absl::StripPrefix(
            {reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size},
            {kExifMark.data(), kExifMark.size()}));
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return pixels;
}

// Pictures from the web often have another format's extension.
absl::StatusOr<Pixels> Decode(const Buffer& file, const LeastSize& least) {
  const std::string_view bytes = file.view();
  if (bytes.starts_with("\xFF\xD8")) return DecodeJpeg(file, least);
  if (bytes.starts_with(kPngMark)) return DecodePng(file);
  if (bytes.starts_with("RIFF")) return DecodeWebp(file);
  if (bytes.starts_with("BM")) {
    absl::StatusOr<Pixels> pixels = DecodeBmp(bytes);
    if (!pixels.ok())
      return Undecodable(std::string(pixels.status().message()));
    return pixels;
  }
  return Undecodable("it is no JPEG, PNG, WebP or BMP");
}

Pixels Upright(Pixels from) {
  const int orientation = Orientation(from.exif);
  if (orientation == 1) return from;
  const bool transposes = Transposes(orientation);
  const bool mirrors = Mirrors(orientation);
  const bool flips = Flips(orientation);
  Pixels to = {.is_deep = from.is_deep, .orientation = orientation};
  to.Allocate(transposes ? from.height : from.width,
              transposes ? from.width : from.height);
  to.whole_width = transposes ? from.whole_height : from.whole_width;
  to.whole_height = transposes ? from.whole_width : from.whole_height;
  for (int y = 0; y < to.height; ++y) {
    for (int x = 0; x < to.width; ++x) {
      const int across = mirrors ? to.width - 1 - x : x;
      const int down = flips ? to.height - 1 - y : y;
      std::copy_n(transposes ? from.at(down, across) : from.at(across, down),
                  to.pixel_size(), to.at(x, y));
    }
  }
  return to;
}

}  // namespace

bool Pixels::Allocate(uint64_t new_width, uint64_t new_height) {
  if (new_width * new_height > kMaxCount) return false;
  whole_width = width = static_cast<int>(new_width);
  whole_height = height = static_cast<int>(new_height);
  rgba.assign(new_width * new_height * pixel_size(), 0);
  return true;
}

bool IsDeepPicture(const Buffer& file) {
  constexpr size_t kDepthAt = 24;
  return file.view().starts_with(kPngMark) && file.size() > kDepthAt &&
         file.view()[kDepthAt] == 16;
}

absl::StatusOr<Pixels> DecodePicture(const Buffer& file,
                                     const LeastSize& least) {
  QCAST_ASSIGN_OR_RETURN(Pixels pixels, Decode(file, least));
  return Upright(std::move(pixels));
}

absl::StatusOr<Mask> DecodeMask(const Buffer& file) {
  QCAST_ASSIGN_OR_RETURN(Pixels pixels, DecodePng(file, true));
  pixels = Upright(std::move(pixels));
  Mask mask = {pixels.width, pixels.height};
  for (int y = 0; y < pixels.height; ++y) {
    for (int x = 0; x < pixels.width; ++x) {
      const int grey = mask.classes.emplace_back(pixels.value(x, y, 0));
      QCAST_REQUIRE(
          pixels.value(x, y, 1) == grey && pixels.value(x, y, 2) == grey,
          "it holds colours, and no class numbers. Save it in grey or with a "
          "palette.");
    }
  }
  return mask;
}

std::string EncodePng(const Pixels& pixels) {
  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = static_cast<png_uint_32>(pixels.width),
                     .height = static_cast<png_uint_32>(pixels.height),
                     .format = PNG_FORMAT_RGBA};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0,
                                pixels.rgba.data(), 0, nullptr) == 0)
    throw std::bad_alloc();
  file.resize(size);
  return file;
}

}  // namespace qcast
