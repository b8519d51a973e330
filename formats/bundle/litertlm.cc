#include "formats/bundle/litertlm.h"

#include <cstdint>

#include "base/os/file.h"
#include "base/status.h"
#include "formats/tflite/leftovers.h"
#include "litertlm_generated.h"

namespace qcast {
namespace {

namespace fb = flatbuffers;

constexpr std::string_view kMark = "LITERTLM";
constexpr size_t kVersionAt = 8;
constexpr size_t kHeaderEndAt = 24;
constexpr size_t kFlatbufferAt = 32;
constexpr uint32_t kMajorVersion = 1;
constexpr uint64_t kSectionAlignment = 16 << 10;
constexpr int kModelData = 3;
constexpr const char* kRemedy = ". Copy, download or build it again.";

const litertlm::Sections* SectionsOf(const char* header) {
  return litertlm::GetHeader(header + kFlatbufferAt)->sections();
}

const uint8_t* AddressOf(const litertlm::Section* section,
                         fb::voffset_t field) {
  return reinterpret_cast<const fb::Table*>(section)->GetAddressOf(field);
}

std::string ModelType(const litertlm::Section& section) {
  if (section.items() == nullptr) return "";
  for (const litertlm::Item* item : *section.items()) {
    if (fb::GetString(item->key()) == "model_type" &&
        item->value_as_Text() != nullptr) {
      return fb::GetString(item->value_as_Text()->value());
    }
  }
  return "";
}

absl::StatusOr<Buffer> VerifiedHeader(const Buffer& file) {
  QCAST_REQUIRE(file.size() >= kFlatbufferAt, "the .litertlm file is truncated",
                kRemedy);
  const auto version = fb::ReadScalar<uint32_t>(file.data() + kVersionAt);
  QCAST_REQUIRE(version == kMajorVersion, "it is a .litertlm file of version ",
                version, ", and qcast reads version ", kMajorVersion,
                ". Use a newer qcast.");
  const auto end = fb::ReadScalar<uint64_t>(file.data() + kHeaderEndAt);
  QCAST_REQUIRE(end > kFlatbufferAt && end <= file.size() &&
                    end < FLATBUFFERS_MAX_BUFFER_SIZE,
                "the .litertlm file is truncated", kRemedy);
  fb::Verifier verifier(&file.As<uint8_t>()[kFlatbufferAt],
                        end - kFlatbufferAt);
  QCAST_REQUIRE(litertlm::VerifyHeaderBuffer(verifier) &&
                    SectionsOf(file.data()) != nullptr &&
                    SectionsOf(file.data())->sections() != nullptr,
                "the .litertlm file's header is corrupt", kRemedy);
  return file.Slice(0, end);
}

// The pieces of the file, with the header's offsets brought up to date.
std::vector<Buffer> Pack(const Buffer& old_header,
                         const std::vector<Buffer>& leftovers,
                         std::span<const Container::Section> sections) {
  const char* original = old_header.data();
  std::string header(old_header.view());
  std::vector<Buffer> pieces(1);
  uint64_t size = header.size();
  for (size_t i = 0; i < sections.size(); ++i) {
    const auto store_size = [&](fb::voffset_t field) {
      const auto* place = reinterpret_cast<const char*>(
          AddressOf(SectionsOf(original)->sections()->Get(i), field));
      fb::WriteScalar(&header[place - original], size);
    };
    size = PadTo(kSectionAlignment, size, pieces);
    store_size(litertlm::Section::VT_BEGIN);
    const std::vector<Buffer>& own = sections[i].pieces;
    pieces.insert(pieces.end(), own.begin(), own.end());
    size += TotalSize(own);
    store_size(litertlm::Section::VT_END);
  }
  pieces.insert(pieces.end(), leftovers.begin(), leftovers.end());
  pieces[0] = Buffer::Own(std::move(header));
  return pieces;
}

}  // namespace

bool IsLitertlm(const Buffer& file) { return file.view().starts_with(kMark); }

absl::StatusOr<Container> ParseLitertlm(const Buffer& file) {
  Container container = {.most_padding = kSectionAlignment};
  QCAST_ASSIGN_OR_RETURN(const Buffer header, VerifiedHeader(file));
  std::vector<Buffer> known = {header};
  for (const litertlm::Section* section :
       *SectionsOf(file.data())->sections()) {
    QCAST_REQUIRE(section->begin() >= header.size() &&
                      section->begin() <= section->end() &&
                      section->end() <= file.size(),
                  "section ", container.sections.size(),
                  " of the .litertlm file lies outside its ", file.size(),
                  " bytes", kRemedy);
    known.push_back(
        file.Slice(section->begin(), section->end() - section->begin()));
    container.sections.push_back({section->data_type() == kModelData,
                                  ModelType(*section),
                                  {known.back()}});
  }
  container.pack = std::bind_front(Pack, header, FindLeftovers(file, known));
  return container;
}

}  // namespace qcast
