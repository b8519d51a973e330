#include "base/os/file.h"

#include <sys/resource.h>

#include <csignal>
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

// The system ends the process in the middle of the second file.
TEST(FileTest, AKillLeavesEveryFileAsItWas) {
  const std::string path = TestPath("kept");
  EXPECT_OK(WriteFiles({Text(path, "old")}));
  const auto write_past_limit = [&] {
    const rlimit small = {4, 4};
    const rlimit none = {0, 0};
    setrlimit(RLIMIT_FSIZE, &small);
    setrlimit(RLIMIT_CORE, &none);
    std::ignore = WriteFiles({Text(path, "new"), Text(path + "2", "too long")});
  };
  EXPECT_EXIT(write_past_limit(), testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(MapFile(path)->view(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(TestPath("")), {}), 1);
}

TEST(FileTest, AFullDiskLeavesEveryFileAsItWas) {
  const std::string path = TestPath("kept");
  EXPECT_OK(WriteFiles({Text(path, "old")}));
  EXPECT_TRUE(FailsWith(WriteFiles({Text(path, "new"), Text("/dev/full", "x")}),
                        "No space left"));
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
