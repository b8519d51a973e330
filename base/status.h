// Short ways to make, explain and pass on an absl::Status.

#ifndef QCAST_BASE_STATUS_H_
#define QCAST_BASE_STATUS_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace qcast {

// A fault in the model or the data.
template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Valid input that qcast cannot handle.
template <typename... Parts>
absl::Status Unsupported(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

// Options that do not go together.
template <typename... Parts>
absl::Status UsageError(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

// Puts the place of a failure before its cause: "place: cause".
template <typename... Parts>
absl::Status At(const absl::Status& status, const Parts&... place) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(place..., ": ", status.message())};
}

template <typename T, typename... Parts>
absl::StatusOr<T> At(absl::StatusOr<T> result, const Parts&... place) {
  if (result.ok()) return result;
  return At(result.status(), place...);
}

}  // namespace qcast

#define QCAST_RETURN_IF_ERROR(expression)                             \
  do {                                                                \
    if (absl::Status qcast_status = (expression); !qcast_status.ok()) \
      return qcast_status;                                            \
  } while (false)

// Returns an Invalid error made of the other arguments unless `condition`.
#define QCAST_REQUIRE(condition, ...)                       \
  do {                                                      \
    if (!(condition)) return ::qcast::Invalid(__VA_ARGS__); \
  } while (false)

#define QCAST_JOIN_TOKENS(a, b) a##b
#define QCAST_JOIN(a, b) QCAST_JOIN_TOKENS(a, b)

#define QCAST_ASSIGN_OR_RETURN(target, expression)   \
  auto QCAST_JOIN(result_, __LINE__) = (expression); \
  if (!QCAST_JOIN(result_, __LINE__).ok())           \
    return QCAST_JOIN(result_, __LINE__).status();   \
  target = *std::move(QCAST_JOIN(result_, __LINE__))

#endif  // QCAST_BASE_STATUS_H_
