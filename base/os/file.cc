#include "base/os/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <list>
#include <optional>
#include <random>
#include <system_error>

#include "base/os/large.h"
#include "base/os/process.h"
#include "base/os/read_only_file.h"

namespace qcast {
namespace {

namespace fs = std::filesystem;

constexpr size_t kWriteStep = 16 << 20;
constexpr const char* kOwnFiles = "/proc/self/fd/";

std::string LastError() { return std::generic_category().message(errno); }

// Holds back Ctrl-C and its like on this thread, until its end.
class SignalHold {
 public:
  SignalHold() {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
      sigaddset(&held, signal);
    }
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  SignalHold(const SignalHold&) = delete;
  SignalHold& operator=(const SignalHold&) = delete;
  ~SignalHold() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

// Where the path leads, even if its last link leads nowhere yet.
fs::path Resolved(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code ignored;
  path = fs::absolute(path, ignored);
  for (int i = 0; i < kMostLinks && fs::is_symlink(path, ignored); ++i) {
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  return fs::weakly_canonical(path, ignored);
}

// A file that replaces `path` on Commit, and otherwise leaves no trace. It has
// no name until it is whole, so the system removes it even after a kill.
class PendingFile {
 public:
  // `hold` is taken up once the file has a temporary name, and outlives it.
  PendingFile(std::string path, std::optional<SignalHold>& hold)
      : path_(std::move(path)), hold_(hold) {}
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() {
    if (descriptor_ >= 0) close(descriptor_);
    if (!temporary_.empty()) unlink(temporary_.c_str());
  }

  absl::Status Open(bool is_private = false) {
    // The shell may have opened it to append.
    if (IsStandardOutput(path_)) {
      descriptor_ = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
      return descriptor_ < 0 ? Failure() : absl::OkStatus();
    }
    struct stat existing{};
    const bool exists = stat(path_.c_str(), &existing) == 0;
    if (exists ? access(path_.c_str(), W_OK) != 0 : errno != ENOENT) {
      return Failure();
    }
    // A device or a pipe cannot be replaced, and a folder fails to open.
    if (exists && !S_ISREG(existing.st_mode)) {
      descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
      return descriptor_ < 0 ? Failure() : absl::OkStatus();
    }
    target_ = Resolved(path_);
    if (target_.empty()) return Failure("its path leads nowhere");
    const mode_t allowed = is_private ? 0600 : 0777;
#ifdef O_TMPFILE
    if (access(kOwnFiles, X_OK) == 0) {
      descriptor_ = open(target_.parent_path().c_str(),
                         O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666 & allowed);
    }
#endif
    // macOS, and network and FAT file systems, have no nameless files.
    if (descriptor_ < 0) {
      const fs::path name = NewTemporaryName();
      descriptor_ = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         0666 & allowed);
      if (descriptor_ < 0) return Failure();
      temporary_ = name;
    }
    if (exists) fchmod(descriptor_, existing.st_mode & allowed);
    return absl::OkStatus();
  }

  absl::Status Write(const std::vector<Buffer>& pieces) {
    for (const Buffer& piece : pieces) {
      for (std::string_view rest = piece.view(); !rest.empty();) {
        const std::string_view step = rest.substr(0, kWriteStep);
        const ssize_t written = write(descriptor_, step.data(), step.size());
        if (written < 0 && errno != EINTR) return Failure();
        Evict(step);
        if (written > 0) rest.remove_prefix(written);
      }
    }
    return target_.empty() || !temporary_.empty() ? Close() : absl::OkStatus();
  }

  // Gives it a temporary name. That is the last step that needs room.
  absl::Status Link() {
    if (descriptor_ < 0) return absl::OkStatus();
    const fs::path name = NewTemporaryName();
    if (linkat(AT_FDCWD, absl::StrCat(kOwnFiles, descriptor_).c_str(), AT_FDCWD,
               name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return Failure();
    }
    temporary_ = name;
    return Close();
  }

  absl::Status Commit() {
    if (temporary_.empty()) return absl::OkStatus();
    if (rename(temporary_.c_str(), target_.c_str()) != 0) return Failure();
    temporary_.clear();
    return absl::OkStatus();
  }

 private:
  fs::path NewTemporaryName() {
    if (!hold_) hold_.emplace();
    return target_.parent_path() / absl::StrCat(".qcast-", getpid(), "-",
                                                std::random_device()(), ".tmp");
  }

  // Some file systems report a full disk only now.
  absl::Status Close() {
    return close(std::exchange(descriptor_, -1)) == 0 ? absl::OkStatus()
                                                      : Failure();
  }

  absl::Status Failure(const std::string& cause = LastError()) const {
    return Invalid("cannot write ", path_, ": ", cause,
                   ". Name a file in a folder that exists, that you may write "
                   "to and that has room.");
  }

  std::string path_;
  std::optional<SignalHold>& hold_;
  fs::path target_;  // Empty for a device or a pipe.
  fs::path temporary_;
  int descriptor_ = -1;
};

}  // namespace

absl::StatusOr<Buffer> MapFile(const std::string& path) {
  QCAST_ASSIGN_OR_RETURN(const ReadOnlyFile file, ReadOnlyFile::Open(path));
  return file.Map();
}

bool InputFile::exists() const {
  std::error_code ignored;
  return content.has_value() || std::filesystem::exists(path, ignored);
}

std::string BaseName(const std::string& path) {
  const fs::path normal = fs::path(path).lexically_normal();
  return (normal.has_filename() ? normal : normal.parent_path()).filename();
}

bool IsSameFile(const std::string& a, const std::string& b) {
  struct stat first{};
  struct stat second{};
  if (stat(a.c_str(), &first) != 0) {
    return !a.empty() && !b.empty() && !Resolved(a).empty() &&
           Resolved(a) == Resolved(b);
  }
  // Any number of results may go to /dev/null.
  return !S_ISCHR(first.st_mode) && stat(b.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

uint64_t TotalSize(const std::vector<Buffer>& pieces) {
  uint64_t size = 0;
  for (const Buffer& piece : pieces) size += piece.size();
  return size;
}

uint64_t PadTo(uint64_t alignment, uint64_t size, std::vector<Buffer>& pieces) {
  const uint64_t zeros = (alignment - size % alignment) % alignment;
  pieces.push_back(Buffer::Own(std::string(zeros, '\0')));
  return size + zeros;
}

absl::Status CheckWritable(const std::string& path) {
  // Opening and closing a pipe would end its reader.
  std::error_code ignored;
  if (fs::is_fifo(path, ignored)) return absl::OkStatus();
  std::optional<SignalHold> hold;
  return PendingFile(path, hold).Open();
}

absl::Status WriteFiles(const std::vector<OutputFile>& files) {
  std::optional<SignalHold> hold;
  std::list<PendingFile> pending;
  for (const OutputFile& file : files) {
    for (const OutputFile* other = files.data(); other != &file; ++other) {
      QCAST_REQUIRE(!IsSameFile(file.path, other->path), "cannot write both ",
                    other->path, " and ", file.path,
                    ": they are one file. Choose another name.");
    }
    QCAST_RETURN_IF_ERROR(
        pending.emplace_back(file.path, hold).Open(file.is_private));
    QCAST_RETURN_IF_ERROR(pending.back().Write(file.pieces));
  }
  for (PendingFile& file : pending) QCAST_RETURN_IF_ERROR(file.Link());
  for (PendingFile& file : pending) QCAST_RETURN_IF_ERROR(file.Commit());
  return absl::OkStatus();
}

}  // namespace qcast
