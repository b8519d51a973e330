#include "data/zip_writer.h"

#include <zip.h>

#include <memory>
#include <tuple>
#include <utility>

namespace qcast {
namespace {

// 2 January 1980, which a zip can hold in any time zone.
constexpr uint16_t kDate = (1 << 5) | 2;

}  // namespace

absl::StatusOr<Buffer> EncodeZip(const std::vector<ZipMember>& members) {
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> file(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      zip_open_from_source(file.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  if (archive == nullptr) throw std::bad_alloc();
  zip_source_keep(file.get());
  for (const auto& [name, pieces] : members) {
    std::vector<zip_buffer_fragment_t> fragments;
    for (const Buffer& piece : pieces) {
      fragments.push_back(
          {const_cast<uint8_t*>(piece.As<uint8_t>().data()), piece.size()});
    }
    zip_source_t* source = zip_source_buffer_fragment(
        archive.get(), fragments.data(), fragments.size(), 0);
    const zip_int64_t index = name.size() <= UINT16_MAX
                                  ? zip_file_add(archive.get(), name.c_str(),
                                                 source, ZIP_FL_ENC_GUESS)
                                  : -1;
    if (index < 0) zip_source_free(source);
    QCAST_REQUIRE(index >= 0, "the name '", name.substr(0, 200),
                  "' is too long for an archive, or occurs twice");
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
    zip_file_set_dostime(archive.get(), index, 0, kDate, 0);
  }
  QCAST_REQUIRE(zip_close(archive.get()) == 0,
                "cannot make the archive: ", zip_strerror(archive.get()));
  std::ignore = archive.release();
  zip_stat_t info;
  zip_source_stat(file.get(), &info);
  std::string bytes(info.size, 0);
  zip_source_open(file.get());
  QCAST_REQUIRE(
      std::cmp_equal(zip_source_read(file.get(), bytes.data(), bytes.size()),
                     bytes.size()),
      "cannot read the archive back");
  return Buffer::Own(std::move(bytes));
}

}  // namespace qcast
