#include "formats/bundle/litertlm.h"

#include <libdeflate.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/os/file.h"
#include "base/os/large.h"
#include "base/status.h"
#include "formats/tflite/leftovers.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/writer.h"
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
enum DataType {
  kModel = 3,
  kSentencePiece = 4,
  kJsonTokenizer = 6,
  kWeights = 7
};
constexpr uint64_t kMostTokenizerBytes = 1 << 28;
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

// It is stored as its size, and then as zlib. No value if it is damaged, which
// matters only to a job that needs it.
Buffer InflateTokenizer(const Buffer& stored) {
  constexpr size_t kStart = sizeof(uint64_t);
  uint64_t size = 0;
  if (stored.size() > kStart) std::memcpy(&size, stored.data(), kStart);
  if (size == 0 || size > kMostTokenizerBytes) return {};
  std::string text(size, '\0');
  const std::unique_ptr<libdeflate_decompressor,
                        void (*)(libdeflate_decompressor*)>
      inflater(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  return inflater != nullptr && libdeflate_zlib_decompress(
                                    inflater.get(), stored.data() + kStart,
                                    stored.size() - kStart, text.data(), size,
                                    nullptr) == LIBDEFLATE_SUCCESS
             ? Buffer::Own(std::move(text))
             : Buffer();
}

// One .tflite file of a model and its external weights.
absl::StatusOr<Buffer> WithWeights(const Buffer& file, const Buffer& weights) {
  QCAST_ASSIGN_OR_RETURN(const Model model, ParseModel(file, weights));
  QCAST_ASSIGN_OR_RETURN(const std::vector<Buffer> pieces,
                         SerializeModel(model));
  const LargeBlock whole(TotalSize(pieces));
  char* end = whole.data();
  for (const Buffer& piece : pieces) {
    end = std::copy_n(piece.data(), piece.size(), end);
    Evict(piece.view());
    Evict(whole.buffer().view());
  }
  return whole.buffer();
}

// The header's list of sections is a count, and the distance to each.
Buffer WithoutSection(const Buffer& old_header, size_t index) {
  std::string header(old_header.view());
  const auto* list = SectionsOf(header.data())->sections();
  auto* distances =
      reinterpret_cast<fb::uoffset_t*>(const_cast<uint8_t*>(list->Data()));
  for (size_t i = index; i + 1 < list->size(); ++i)
    distances[i] = distances[i + 1] + sizeof(fb::uoffset_t);
  --distances[-1];
  return Buffer::Own(std::move(header));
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
  QCAST_ASSIGN_OR_RETURN(Buffer header, VerifiedHeader(file));
  std::vector<Container::Section>& sections = container.sections;
  std::vector<Buffer> known = {header};
  for (const litertlm::Section* section :
       *SectionsOf(file.data())->sections()) {
    QCAST_REQUIRE(
        section->begin() >= header.size() &&
            section->begin() <= section->end() && section->end() <= file.size(),
        "section ", sections.size(), " of the .litertlm file lies outside its ",
        file.size(), " bytes", kRemedy);
    known.push_back(
        file.Slice(section->begin(), section->end() - section->begin()));
    sections.push_back(
        {section->data_type() == kModel, ModelType(*section), {known.back()}});
    if (section->data_type() == kSentencePiece)
      container.tokenizer = known.back();
    if (section->data_type() == kJsonTokenizer)
      container.tokenizer = InflateTokenizer(known.back());
  }
  // Weights that have a section of their own move into their model.
  for (size_t i = sections.size(); i-- > 0;) {
    if (SectionsOf(file.data())->sections()->Get(i)->data_type() != kWeights)
      continue;
    const auto model =
        std::ranges::find_if(sections, [&](const Container::Section& other) {
          return other.is_model && other.name == sections[i].name;
        });
    if (model == sections.end()) continue;
    QCAST_ASSIGN_OR_RETURN(
        model->pieces[0],
        At(WithWeights(model->pieces[0], sections[i].pieces[0]),
           Describe(*model)));
    header = WithoutSection(header, i);
    sections.erase(sections.begin() + static_cast<int64_t>(i));
  }
  container.pack = std::bind_front(Pack, header, FindLeftovers(file, known));
  return container;
}

}  // namespace qcast
