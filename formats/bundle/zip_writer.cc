#include "formats/bundle/zip_writer.h"

#include <cstdint>
#include <new>
#include <tuple>
#include <utility>

#include "base/status.h"

namespace qcast {

ZipWriter::ZipWriter()
    : file_(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free),
      archive_(zip_open_from_source(file_.get(), ZIP_TRUNCATE, nullptr),
               zip_discard) {
  if (archive_ == nullptr) throw std::bad_alloc();
  zip_source_keep(file_.get());
}

absl::Status ZipWriter::Add(const std::string& name,
                            const std::vector<Buffer>& content) {
  std::vector<zip_buffer_fragment_t> fragments;
  for (const Buffer& piece : content) {
    if (piece.size() == 0) continue;
    pieces_.push_back(piece);
    fragments.push_back(
        {const_cast<uint8_t*>(piece.As<uint8_t>().data()), piece.size()});
  }
  zip_source_t* source = zip_source_buffer_fragment(archive(), fragments.data(),
                                                    fragments.size(), 0);
  const zip_int64_t index =
      name.size() <= UINT16_MAX
          ? zip_file_add(archive(), name.c_str(), source, ZIP_FL_ENC_GUESS)
          : -1;
  if (index < 0) zip_source_free(source);
  QCAST_REQUIRE(index >= 0, "the name '", name.substr(0, 200),
                "' is too long for an archive, or occurs twice");
  zip_set_file_compression(archive(), index, ZIP_CM_STORE, 0);
  return absl::OkStatus();
}

absl::StatusOr<std::string> ZipWriter::Finish() && {
  QCAST_REQUIRE(zip_close(archive()) == 0,
                "cannot make the archive: ", zip_strerror(archive()));
  std::ignore = archive_.release();
  zip_stat_t info;
  zip_source_stat(file_.get(), &info);
  std::string bytes(info.size, 0);
  zip_source_open(file_.get());
  QCAST_REQUIRE(
      std::cmp_equal(zip_source_read(file_.get(), bytes.data(), bytes.size()),
                     bytes.size()),
      "cannot read the archive back");
  return bytes;
}

}  // namespace qcast
