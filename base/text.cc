#include "base/text.h"

#include <iconv.h>

#include <cstdint>

#include "absl/cleanup/cleanup.h"

namespace qcast {

absl::StatusOr<Buffer> ReadText(const InputFile& input) {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, input.Read());
  if (!file.view().starts_with("\xFF\xFE") &&
      !file.view().starts_with("\xFE\xFF")) {
    return file;
  }
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  QCAST_REQUIRE(reinterpret_cast<intptr_t>(converter) != -1, input.path,
                " is UTF-16, which this system cannot read. Save it in UTF-8.");
  const absl::Cleanup release = [&] { iconv_close(converter); };
  // Two bytes become at most three.
  std::string text(file.size() / 2 * 3, '\0');
  char* from = const_cast<char*>(file.data());
  char* to = text.data();
  size_t unread = file.size();
  size_t room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  QCAST_REQUIRE(unread == 0, input.path, " is not valid UTF-16 at byte ",
                file.size() - unread, ". Save it again.");
  text.resize(text.size() - room);
  return Buffer::Own(std::move(text));
}

}  // namespace qcast
