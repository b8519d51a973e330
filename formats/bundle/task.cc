#include "formats/bundle/task.h"

#include <zip.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "base/os/file.h"
#include "base/os/large.h"
#include "base/status.h"
#include "formats/bundle/zip_writer.h"
#include "formats/tflite/leftovers.h"

namespace qcast {
namespace {

using Section = Container::Section;
using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

constexpr std::string_view kHeaderMark = "PK\x03\x04";
constexpr size_t kMostLeadingBytes = 1 << 16;
constexpr int kMaxDepth = 8;
// Deflate cannot pass 1032 to 1, unless members overlap or nest.
constexpr uint64_t kMaxExpansion = 1100;
// Beyond it a zip needs ZIP64, whose records would upset the alignment.
constexpr uint64_t kMaxBytes = UINT32_MAX;

// MediaPipe runs a model where it lies, so it is aligned as its weights are.
constexpr uint64_t kMemberAlignment = 16;
// Of a member's header, without its name and the padding in an extra field.
constexpr uint64_t kHeaderBytes = 30 + 4;
constexpr uint16_t kPaddingField = 0xD935;  // As in Android's zipalign.

absl::Status Damaged(const std::string& cause) {
  return Invalid("the bundle is truncated or damaged (", cause,
                 "). Copy, download or build it again.");
}

bool IsModel(const Buffer& file) {
  return file.size() >= 8 && file.view().substr(4, 4) == "TFL3";
}

size_t LeadingBytes(const Buffer& file) {
  return file.view().substr(0, kMostLeadingBytes).find(kHeaderMark);
}

absl::StatusOr<Archive> Open(const Buffer& file) {
  if (!IsTask(file)) return Damaged("it is no zip");
  // Offsets count from the file's start or, after `cat`, from the zip's.
  for (const size_t start : {size_t{0}, LeadingBytes(file)}) {
    zip_source_t* source = zip_source_buffer_create(
        file.data() + start, file.size() - start, 0, nullptr);
    zip_t* archive = zip_open_from_source(source, ZIP_RDONLY, nullptr);
    if (archive != nullptr) return Archive(archive, zip_discard);
    zip_source_free(source);
  }
  return Damaged("it is not a whole zip");
}

absl::StatusOr<Buffer> Extract(zip_t* archive, const zip_stat_t& info) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
      zip_fopen_index(archive, info.index, 0), zip_fclose);
  if (member == nullptr) return Damaged(zip_strerror(archive));
  const LargeBlock block(info.size);
  // Only reading past the end makes libzip compare the checksum.
  char spare = 0;
  if (std::cmp_not_equal(zip_fread(member.get(), block.data(), info.size),
                         info.size) ||
      zip_fread(member.get(), &spare, 1) != 0) {
    return Damaged(zip_error_code_zip(zip_file_get_error(member.get())) != 0
                       ? zip_file_strerror(member.get())
                       : "wrong size");
  }
  return block.buffer();
}

struct Member {
  std::string name;
  Buffer content;
  std::optional<Container> nested;
};

// Adds a member of `old` with another content, whose header is to lie at
// `offset`. Returns the offset of its end.
absl::StatusOr<uint64_t> AddMember(zip_t* old, uint64_t index,
                                   const std::vector<Buffer>& content,
                                   uint64_t offset, ZipWriter& writer) {
  zip_stat_t info;
  zip_stat_index(old, index, ZIP_FL_ENC_RAW, &info);
  QCAST_RETURN_IF_ERROR(writer.Add(info.name, content));
  zip_t* archive = writer.archive();
  zip_file_set_mtime(archive, index, info.mtime, 0);
  uint8_t system = 0;
  uint32_t attributes = 0;
  zip_file_get_external_attributes(old, index, 0, &system, &attributes);
  zip_file_set_external_attributes(archive, index, 0, system, attributes);
  offset += kHeaderBytes + std::strlen(info.name);
  // The field starts with the alignment, in two bytes.
  const uint8_t field[2 + kMemberAlignment] = {kMemberAlignment};
  const uint16_t size = 2 + (-(offset + 2) % kMemberAlignment);
  zip_file_extra_field_set(archive, index, kPaddingField, ZIP_EXTRA_FIELD_NEW,
                           field, size, ZIP_FL_LOCAL);
  return offset + size + TotalSize(content);
}

// A zip like `old`, with these contents stored, and aligned if it is placed at
// `offset`.
absl::StatusOr<std::string> Zip(
    zip_t* old, const std::vector<std::vector<Buffer>>& contents,
    uint64_t offset) {
  ZipWriter writer;
  for (size_t i = 0; i < contents.size(); ++i) {
    QCAST_ASSIGN_OR_RETURN(offset,
                           AddMember(old, i, contents[i], offset, writer));
  }
  int length = 0;
  const char* comment = zip_get_archive_comment(old, &length, 0);
  zip_set_archive_comment(writer.archive(), comment, length);
  QCAST_REQUIRE(offset < kMaxBytes, "the bundle would have ", offset,
                " bytes, and the limit is 4 GiB. Use narrower weights.");
  return std::move(writer).Finish();
}

absl::StatusOr<std::vector<Buffer>> PackArchive(
    const Buffer& original, const std::vector<Member>& members,
    std::span<const Section> sections) {
  std::vector<std::vector<Buffer>> contents;
  bool is_changed = false;
  for (const Member& member : members) {
    const size_t count = member.nested ? member.nested->sections.size() : 1;
    QCAST_ASSIGN_OR_RETURN(contents.emplace_back(),
                           member.nested
                               ? member.nested->pack(sections.first(count))
                               : sections[0].pieces);
    sections = sections.subspan(count);
    is_changed = is_changed || contents.back().size() != 1 ||
                 contents.back()[0] != member.content;
  }
  if (!is_changed) return std::vector{original};
  // They stay, because some runtimes know a bundle by where its "PK" is.
  const Buffer leading = original.Slice(0, LeadingBytes(original));
  QCAST_ASSIGN_OR_RETURN(const Archive old, Open(original));
  QCAST_ASSIGN_OR_RETURN(const std::string zip,
                         Zip(old.get(), contents, leading.size()));
  QCAST_ASSIGN_OR_RETURN(const Buffer moved, MoveArchive(zip, leading.size()));
  return std::vector{leading, moved};
}

// `bytes_left` bounds all that is extracted, at any depth.
absl::StatusOr<std::vector<Member>> Unzip(const Buffer& file,
                                          uint64_t& bytes_left) {
  QCAST_ASSIGN_OR_RETURN(const Archive archive, Open(file));
  std::vector<Member> members(zip_get_num_entries(archive.get(), 0));
  std::set<std::string> names;
  for (size_t i = 0; i < members.size(); ++i) {
    Member& member = members[i];
    zip_stat_t info;
    if (zip_stat_index(archive.get(), i, ZIP_FL_ENC_RAW, &info) != 0) {
      return Damaged(zip_strerror(archive.get()));
    }
    member.name = info.name;
    if (!names.insert(member.name).second) {
      return Damaged("it holds '" + member.name + "' twice");
    }
    if (info.size > bytes_left) {
      return Damaged("'" + member.name +
                     "' claims more bytes than it can have");
    }
    bytes_left -= info.size;
    QCAST_ASSIGN_OR_RETURN(member.content,
                           At(Extract(archive.get(), info), member.name));
  }
  return members;
}

absl::StatusOr<Container> Parse(const Buffer& file, int depth,
                                uint64_t& bytes_left) {
  QCAST_REQUIRE(depth <= kMaxDepth, "bundles nest deeper than ", kMaxDepth);
  QCAST_ASSIGN_OR_RETURN(std::vector<Member> members, Unzip(file, bytes_left));
  Container container = {.format = Container::Format::kTask,
                         .most_padding = kMemberAlignment * kMaxDepth};
  for (Member& member : members) {
    // macOS adds hidden files that are named after the others.
    const bool is_hidden = BaseName(member.name).starts_with("._");
    // Only its content shows a language model, whose name has no extension.
    const bool is_model = IsModel(member.content) ||
                          (member.name.ends_with(".tflite") && !is_hidden);
    if (is_model || is_hidden || !member.name.ends_with(".task")) {
      container.sections.push_back({is_model, member.name, {member.content}});
      if (member.name == "TOKENIZER_MODEL")
        container.tokenizer = member.content;
      continue;
    }
    QCAST_ASSIGN_OR_RETURN(
        member.nested,
        At(Parse(member.content, depth + 1, bytes_left), member.name));
    for (Section section : member.nested->sections) {
      section.name.insert(0, member.name + "/");
      container.sections.push_back(std::move(section));
    }
  }
  container.pack = std::bind_front(PackArchive, file, std::move(members));
  return container;
}

}  // namespace

bool IsTask(const Buffer& file) {
  return !IsModel(file) && LeadingBytes(file) != std::string_view::npos;
}

absl::StatusOr<Container> ParseTask(const Buffer& file) {
  uint64_t bytes_left = kMaxExpansion * file.size();
  return Parse(file, 1, bytes_left);
}

}  // namespace qcast
