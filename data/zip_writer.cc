// The records are those of PKWARE's APPNOTE.TXT, section 4.3. All sizes are in
// their Zip64 fields, so that archives of any size take one path.

#include "data/zip_writer.h"

#include <libdeflate.h>

#include <cstdint>
#include <set>

#include "base/os/file.h"

namespace qcast {
namespace {

constexpr uint16_t kVersion = 45;
constexpr uint16_t kNameIsUtf8 = 1 << 11;
constexpr uint16_t kFirstOfJanuary1980 = (1 << 5) | 1;
constexpr uint32_t kInZip64 = UINT32_MAX;
constexpr uint16_t kZip64Tag = 1;

// Each takes as many bytes as its type, the lowest first.
template <typename... Numbers>
std::string Fields(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  return bytes;
}

// What a member's header and its entry in the directory have in common.
std::string Description(const ZipMember& member) {
  uint32_t checksum = 0;
  for (const Buffer& piece : member.pieces) {
    if (piece.size() == 0) continue;
    checksum = libdeflate_crc32(checksum, piece.data(), piece.size());
  }
  return Fields(kVersion, kNameIsUtf8, /*method=*/uint16_t{0},
                /*time=*/uint16_t{0}, kFirstOfJanuary1980, checksum, kInZip64,
                kInZip64, static_cast<uint16_t>(member.name.size()));
}

std::string Ending(uint64_t members, uint64_t size, uint64_t offset) {
  constexpr uint32_t kDisk = 0;
  return Fields(0x06064B50U, /*rest=*/uint64_t{44}, kVersion, kVersion, kDisk,
                kDisk, members, members, size, offset) +
         Fields(0x07064B50U, kDisk, offset + size, /*disks=*/1U) +
         Fields(0x06054B50U, kDisk, kInZip64, kInZip64, kInZip64,
                /*comment=*/uint16_t{0});
}

}  // namespace

absl::StatusOr<std::vector<Buffer>> EncodeZip(
    const std::vector<ZipMember>& members) {
  std::vector<Buffer> pieces;
  std::string directory;
  std::set<std::string> names;
  uint64_t offset = 0;
  for (const ZipMember& member : members) {
    QCAST_REQUIRE(
        member.name.size() <= UINT16_MAX && names.insert(member.name).second,
        "the name '", member.name.substr(0, 200),
        "' is too long for an archive, or occurs twice");
    const uint64_t size = TotalSize(member.pieces);
    const std::string description = Description(member);
    pieces.push_back(Buffer::Own(Fields(0x04034B50U) + description +
                                 Fields(/*extra=*/uint16_t{20}) + member.name +
                                 Fields(kZip64Tag, uint16_t{16}, size, size)));
    directory += Fields(0x02014B50U, kVersion) + description +
                 Fields(/*extra=*/uint16_t{28}, /*comment=*/uint16_t{0},
                        /*disk=*/uint16_t{0}, /*is_text=*/uint16_t{0},
                        /*attributes=*/0U, kInZip64) +
                 member.name +
                 Fields(kZip64Tag, uint16_t{24}, size, size, offset);
    offset += pieces.back().size() + size;
    pieces.insert(pieces.end(), member.pieces.begin(), member.pieces.end());
  }
  pieces.push_back(Buffer::Own(
      directory + Ending(members.size(), directory.size(), offset)));
  return pieces;
}

}  // namespace qcast
