// qcast._core: the commands of pipeline/, on Python's own bytes and arrays.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>

#include "base/interrupt.h"
#include "calibrate/ranges_file.h"
#include "cli/program.h"
#include "pipeline/command.h"
#include "pipeline/option_table.h"
#include "pipeline/report.h"
#include "pipeline/section_data.h"
#include "pipeline/steps.h"

namespace qcast {
namespace {

namespace py = pybind11;
using py::literals::operator""_a;
using Words = std::vector<std::string>;

// A name from a file may be no UTF-8.
py::str Text(const std::string& text) {
  return py::bytes(text).attr("decode")("utf-8", "replace");
}

void Check(const absl::Status& status) {
  if (status.ok()) return;
  const py::object type =
      py::module_::import("qcast._errors")
          .attr(absl::IsFailedPrecondition(status) ? "UsageError" : "Error");
  PyErr_SetObject(type.ptr(), Text(std::string(status.message())).ptr());
  throw py::error_already_set();
}

// Does the work without the GIL, and raises its failure.
template <typename Work>
auto Call(const Work& work) {
  auto result = [&] {
    const py::gil_scoped_release release;
    return work();
  }();
  Check(result.status());
  return *std::move(result);
}

py::bytes Joined(const std::vector<Buffer>& pieces) {
  std::string bytes;
  bytes.reserve(TotalSize(pieces));
  for (const Buffer& piece : pieces) bytes += piece.view();
  return bytes;
}

py::list ContentsOf(const std::vector<OutputFile>& files) {
  py::list contents;
  for (const OutputFile& file : files) contents.append(Joined(file.pieces));
  return contents;
}

// Python's memory, without a copy. It is contiguous.
Buffer Borrow(const py::buffer& object) {
  const std::shared_ptr<const py::buffer_info> info(
      new py::buffer_info(object.request()), [](const py::buffer_info* own) {
        const py::gil_scoped_acquire acquire;
        delete own;
      });
  return {info, info->size == 0 ? "" : info->ptr,
          static_cast<size_t>(info->size * info->itemsize)};
}

void AddContent(Request& request, const std::string& name,
                const py::buffer& content) {
  request.options.contents[name] = Borrow(content);
}

// `type` is NumPy's name for it, which is also ours.
void AddArray(Request& request, const std::string& name,
              const py::buffer& bytes, const std::string& type,
              const Shape& shape) {
  Tensor array = {.shape = shape, .data = Borrow(bytes)};
  const std::optional<ElementType> found = FindElementType(type);
  if (!found) Check(Invalid("an array of ", type, " holds no plain numbers"));
  array.type = *found;
  request.options.run.data.arrays[name] = std::move(array);
}

void Set(Request& request, const std::string& option, const std::string& name,
         const std::string& text, const std::vector<double>& numbers) {
  const std::vector<Option> options = OptionsFor(request);
  const auto found = std::ranges::find(options, option, &Option::name);
  Check(found != options.end()
            ? found->set({name, text, numbers})
            : UsageError("this command has no option --", option));
}

py::dict Run(Request request, const std::stop_source& stop,
             const py::object& drop) {
  const InterruptScope scope(stop.get_token());
  if (!drop.is_none()) {
    request.options.metric_drop = [&](const std::vector<Buffer>& model) {
      const py::gil_scoped_acquire acquire;
      return drop(Joined(model)).cast<double>();
    };
  }
  const Outcome outcome = Call([&] { return RunCommand(request); });
  py::list warnings;
  for (const std::string& warning : outcome.warnings)
    warnings.append(Text(warning));
  py::list arrays;
  for (const Tensor& array : outcome.arrays) {
    arrays.append(py::make_tuple(
        Text(array.name), py::bytearray(array.data.data(), array.num_bytes()),
        ToString(array.type), array.shape));
  }
  return py::dict(
      "products"_a = ContentsOf(outcome.products), "arrays"_a = arrays,
      "text"_a = Text(outcome.text), "json"_a = Text(outcome.json),
      "warnings"_a = warnings,
      "html"_a =
          Text(outcome.summary ? ToHtml(*outcome.summary, "qcast") : ""));
}

// For each input: its signature, its name there, its tensor's, and its shape.
py::list Inputs(const Request& request) {
  py::list inputs;
  for (const NamedInput& input :
       Call([&] { return ListInputs(request.model_file()); })) {
    inputs.append(py::make_tuple(Text(input.place), Text(input.name),
                                 Text(input.tensor_name), input.shape));
  }
  return inputs;
}

py::list MergeRanges(const Request& request) {
  return ContentsOf(Call([&]() -> absl::StatusOr<std::vector<OutputFile>> {
    QCAST_ASSIGN_OR_RETURN(const LoadedModel source,
                           ReadModel(request.model_file()));
    Calibration whole = {.model_hash = source.Hash()};
    for (const std::string& name : request.options.ranges) {
      QCAST_ASSIGN_OR_RETURN(
          const Calibration part,
          LoadRanges(name, whole.model_hash, request.options.contents));
      QCAST_RETURN_IF_ERROR(whole.Merge(part));
    }
    return EncodeRanges(whole, "");
  }));
}

// For each file: its path, its content, and whether it is private.
void Write(
    const std::vector<std::tuple<std::string, py::buffer, bool>>& contents) {
  std::vector<OutputFile> files;
  files.reserve(contents.size());
  for (const auto& [path, content, is_private] : contents) {
    files.push_back({path, {Borrow(content)}, is_private});
  }
  Check(WriteFiles(files));
}

int Main(const Words& words) {
  std::vector<const char*> pointers = {"quantize"};
  for (const std::string& word : words) pointers.push_back(word.c_str());
  return cli::Main(static_cast<int>(pointers.size()), pointers.data());
}

}  // namespace

PYBIND11_MODULE(_core, module) {  // NOLINT
  module.attr("version") = QCAST_VERSION;
  py::class_<std::stop_source>(module, "Stop")
      .def(py::init())
      .def("request", [](std::stop_source& stop) { stop.request_stop(); });
  py::class_<Request>(module, "Request")
      .def(py::init([](const std::string& command, const std::string& model,
                       const std::string& quantized) {
        return Request{FindCommand(command).command, model, quantized};
      }))
      .def("add_content", AddContent)
      .def("add_array", AddArray)
      .def("set", Set)
      .def("inputs", Inputs)
      .def("merge_ranges", MergeRanges)
      .def("run", Run);
  module.def("reservoir_path", [](const std::string& path) {
    return py::bytes(ReservoirPath(path));
  });
  module.def("write", Write);
  module.def("main", Main);
}

}  // namespace qcast
