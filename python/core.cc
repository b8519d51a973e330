// qcast._core. It takes the program's own flags, so that the two cannot drift
// apart.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "base/interrupt.h"
#include "calibrate/ranges_file.h"
#include "cli/command.h"
#include "ir/graph.h"
#include "pipeline/report.h"
#include "pipeline/steps.h"

namespace qcast {
namespace {

namespace py = pybind11;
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

std::vector<const char*> Pointers(const Words& words) {
  std::vector<const char*> pointers = {"quantize"};
  for (const std::string& word : words) pointers.push_back(word.c_str());
  return pointers;
}

py::bytes Joined(const std::vector<Buffer>& pieces) {
  std::string bytes;
  for (const Buffer& piece : pieces) bytes += piece.view();
  return bytes;
}

py::dict Run(const Words& words, const std::stop_source& stop,
             const py::object& drop) {
  const InterruptScope scope(stop.get_token());
  cli::Arguments arguments;
  const std::vector<const char*> pointers = Pointers(words);
  Check(cli::ParseArguments(static_cast<int>(pointers.size()), pointers.data(),
                            arguments));
  if (!drop.is_none()) {
    arguments.options.metric_drop = [&](const std::vector<Buffer>& model) {
      const py::gil_scoped_acquire acquire;
      return drop(Joined(model)).cast<double>();
    };
  }
  const cli::Result result =
      Call([&] { return cli::RunCommand(std::move(arguments)); });
  py::list warnings;
  for (const std::string& warning : result.warnings) {
    warnings.append(Text(warning));
  }
  using py::literals::operator""_a;
  return py::dict(
      "text"_a = Text(result.text), "json"_a = Text(result.json),
      "warnings"_a = warnings,
      "html"_a = Text(result.summary ? ToHtml(*result.summary, "qcast") : ""));
}

// For each input: its signature, its name there, its tensor's, and its shape.
py::list Inputs(const std::string& path) {
  const Model model = Call([&] { return ReadModel(path); }).model;
  py::list inputs;
  for (const EntryPoint& entry : EntryPoints(model)) {
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    for (size_t i = 0; i < entry.inputs.size(); ++i) {
      const Tensor& input = graph.tensors[graph.inputs[i]];
      const Shape& shape = input.open_shape();
      inputs.append(py::make_tuple(
          Text(entry.key), Text(entry.inputs[i]), Text(input.name),
          std::vector<int>(shape.begin(), shape.end())));
    }
  }
  return inputs;
}

void MergeRanges(const std::string& model, const Words& paths,
                 const std::string& output) {
  Check(WriteFiles(Call([&]() -> absl::StatusOr<std::vector<OutputFile>> {
    QCAST_ASSIGN_OR_RETURN(const LoadedModel source, ReadModel(model));
    const std::string hash = ModelHash(source.file);
    Calibration whole;
    for (const std::string& path : paths) {
      QCAST_ASSIGN_OR_RETURN(const Calibration part, LoadRanges(path, hash));
      QCAST_RETURN_IF_ERROR(whole.Merge(part));
    }
    whole.model_hash = hash;
    return EncodeRanges(whole, output);
  })));
}

// For each file: its path, its content, and whether it is private.
void Write(
    const std::vector<std::tuple<std::string, py::bytes, bool>>& contents) {
  std::vector<OutputFile> files;
  files.reserve(contents.size());
  for (const auto& [path, content, is_private] : contents) {
    files.push_back({path, {Buffer::Own(std::string(content))}, is_private});
  }
  Check(WriteFiles(files));
}

int Main(const Words& words) {
  const std::vector<const char*> pointers = Pointers(words);
  return cli::Main(static_cast<int>(pointers.size()), pointers.data());
}

}  // namespace

PYBIND11_MODULE(_core, module) {  // NOLINT
  module.attr("version") = QCAST_VERSION;
  py::class_<std::stop_source>(module, "Stop")
      .def(py::init())
      .def("request", [](std::stop_source& stop) { stop.request_stop(); });
  module.def("run", Run);
  module.def("inputs", Inputs);
  module.def("merge_ranges", MergeRanges);
  module.def("reservoir_path", [](const std::string& path) {
    return py::bytes(ReservoirPath(path));
  });
  module.def("write", Write);
  module.def("main", Main);
}

}  // namespace qcast
