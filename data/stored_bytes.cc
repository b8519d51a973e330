#include "data/stored_bytes.h"

#include <libdeflate.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <utility>

#include "base/os/read_only_file.h"

namespace qcast {
namespace {

// Deflate cannot pass 1032 to 1, even on zeros.
constexpr uint64_t kMaxExpansion = 1100;
constexpr uint64_t kAlwaysAllowedBytes = 1 << 20;
constexpr int64_t kMaxMembers = 1 << 16;

class Member {
 public:
  Member(std::shared_ptr<zip_t> archive, const zip_stat_t& info)
      : archive_(std::move(archive)), info_(info) {}

  absl::Status Read(uint64_t offset, char* to, size_t count) {
    absl::Status status = Seek(offset);
    if (status.ok()) status = ReadNext(to, count);
    // libzip's errors stick to the open member, whose place is now unknown.
    if (!status.ok()) file_.reset();
    return status;
  }

 private:
  absl::Status Seek(uint64_t offset) {
    // libzip's checksum takes longer than the reading. It gives that up for a
    // member that is opened and then sought in, and ours takes over.
    const bool is_stored = info_.comp_method == ZIP_CM_STORE;
    if (file_ == nullptr || offset < position_ ||
        (is_stored && is_from_start_)) {
      is_from_start_ = offset == 0;
      file_.reset(zip_fopen_index(archive_.get(), info_.index, 0));
      if (file_ == nullptr) return Damaged(zip_strerror(archive_.get()));
      position_ = 0;
    }
    if (is_stored && offset > position_) {
      if (zip_fseek(file_.get(), static_cast<zip_int64_t>(offset), SEEK_SET) !=
          0) {
        return Damaged(zip_file_strerror(file_.get()));
      }
      position_ = offset;
    }
    while (position_ < offset) {
      std::array<char, 1 << 16> skipped;
      QCAST_RETURN_IF_ERROR(
          ReadNext(skipped.data(),
                   std::min<uint64_t>(skipped.size(), offset - position_)));
    }
    return absl::OkStatus();
  }

  absl::Status ReadNext(char* to, size_t count) {
    const zip_int64_t got = zip_fread(file_.get(), to, count);
    if (got < 0) return Damaged(zip_file_strerror(file_.get()));
    if (std::cmp_not_equal(got, count)) return Damaged();
    if (position_ <= checked_ && checked_ < position_ + count) {
      const size_t known = checked_ - position_;
      checksum_ = libdeflate_crc32(checksum_, to + known, count - known);
      checked_ = position_ + count;
    }
    if (checked_ == info_.size && checksum_ != info_.crc)
      return Damaged("CRC error");
    position_ += count;
    return absl::OkStatus();
  }

  std::shared_ptr<zip_t> archive_;
  zip_stat_t info_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_{nullptr, zip_fclose};
  uint64_t position_ = 0;
  bool is_from_start_ = false;
  uint64_t checked_ = 0;  // So many bytes are in the checksum.
  uint32_t checksum_ = 0;
};

}  // namespace

absl::Status Damaged(const std::string& cause) {
  return Invalid("the file is truncated or damaged (", cause,
                 "). Save or copy it again.");
}

absl::StatusOr<StoredBytes> OpenBytes(const InputFile& input) {
  const auto& [path, content] = input;
  if (content.has_value()) {
    return StoredBytes{
        .size = content.size(),
        .read = [content = content](uint64_t offset, char* to, size_t count) {
          return offset <= content.size() &&
                         content.view().copy(to, count, offset) == count
                     ? absl::OkStatus()
                     : Damaged();
        }};
  }
  QCAST_ASSIGN_OR_RETURN(const ReadOnlyFile file,
                         ReadOnlyFile::Open(path, "Save the data to a file."));
  const auto read = [file](uint64_t offset, char* to, size_t count) {
    const absl::Status status = file.Read(offset, to, count);
    return status.ok() ? status : Damaged(std::string(status.message()));
  };
  return StoredBytes{.size = file.size(), .read = read};
}

absl::StatusOr<std::vector<StoredBytes>> OpenZipMembers(
    const InputFile& input) {
  const Buffer& content = input.content;
  zip_source_t* source =
      content.has_value()
          ? zip_source_buffer_create(content.data(), content.size(), 0, nullptr)
          : zip_source_file_create(input.path.c_str(), 0, -1, nullptr);
  zip_t* opened = zip_open_from_source(source, ZIP_RDONLY, nullptr);
  if (opened == nullptr) {
    zip_source_free(source);
    return Damaged("it is not a whole zip");
  }
  const std::shared_ptr<zip_t> archive(
      opened, [content](zip_t* own) { zip_discard(own); });
  const int64_t count = zip_get_num_entries(opened, 0);
  QCAST_REQUIRE(count <= kMaxMembers, "it has ", count,
                " members, and the limit is ", kMaxMembers,
                ". Stack the samples in one array for each input.");
  QCAST_ASSIGN_OR_RETURN(const StoredBytes file, OpenBytes(input));
  std::vector<StoredBytes> members;
  for (int64_t index = 0; index < count; ++index) {
    zip_stat_t info;
    if (zip_stat_index(opened, index, 0, &info) != 0) {
      return Damaged(zip_strerror(opened));
    }
    if (info.comp_size > file.size ||
        (info.comp_method == ZIP_CM_STORE && info.size > info.comp_size)) {
      return Damaged();
    }
    QCAST_REQUIRE(info.size <= kAlwaysAllowedBytes ||
                      info.size / kMaxExpansion <= info.comp_size,
                  "'", info.name, "' expands from ", info.comp_size, " to ",
                  info.size, " bytes, and the limit is ", kMaxExpansion,
                  " times. Save it with numpy.savez or savez_compressed.");
    members.push_back({info.name, info.size,
                       std::bind_front(&Member::Read, std::make_shared<Member>(
                                                          archive, info))});
  }
  return members;
}

}  // namespace qcast
