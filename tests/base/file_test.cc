#include "base/file.h"

#include <filesystem>

#include "tests/test_util.h"

namespace qcast {
namespace {

namespace fs = std::filesystem;

OutputFile Text(const std::string& path, const std::string& text) {
  return {path, {Buffer::Own(text)}};
}

TEST(FileTest, OneFailureLeavesEveryFileAsItWas) {
  const std::string path = TestPath("kept");
  EXPECT_OK(WriteFiles({Text(path, "old")}));
  EXPECT_TRUE(FailsWith(
      WriteFiles({Text(path, "new"), Text(TestPath("no/folder"), "")}),
      "No such file"));
  EXPECT_EQ(MapFile(path)->view(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(TestPath("")), {}), 1);
}

TEST(FileTest, WritesThroughALinkAndKeepsThePermissions) {
  const fs::perms secret = fs::perms::owner_read | fs::perms::owner_write;
  EXPECT_OK(WriteFiles({Text(TestPath("target"), "old")}));
  fs::permissions(TestPath("target"), secret);
  fs::create_symlink("target", TestPath("link"));
  EXPECT_OK(WriteFiles({Text(TestPath("link"), "new")}));
  EXPECT_TRUE(fs::is_symlink(TestPath("link")));
  EXPECT_EQ(MapFile(TestPath("target"))->view(), "new");
  EXPECT_EQ(fs::status(TestPath("target")).permissions(), secret);
}

}  // namespace
}  // namespace qcast
