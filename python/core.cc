// qcast._core: the commands of pipeline/, on Python's own bytes and arrays.

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/interrupt.h"
#include "calibrate/ranges_file.h"
#include "cli/program.h"
#include "pipeline/command.h"
#include "pipeline/option_table.h"
#include "pipeline/report.h"
#include "pipeline/section_data.h"
#include "pipeline/steps.h"
#include "python/binding.h"

namespace qcast {
namespace {

using py::Object;
using py::Text;

void Check(const absl::Status& status) {
  if (status.ok()) return;
  const Object errors = py::Own(PyImport_ImportModule("qcast._errors"));
  const Object type = py::Own(PyObject_GetAttrString(
      errors.get(),
      absl::IsFailedPrecondition(status) ? "UsageError" : "Error"));
  PyErr_SetObject(type.get(), Text(std::string(status.message())).get());
  throw py::Raised();
}

// Does the work without the GIL, and raises its failure.
template <typename Work>
auto Call(const Work& work) {
  auto result = [&] {
    const absl::Cleanup resume = [thread = PyEval_SaveThread()] {
      PyEval_RestoreThread(thread);
    };
    return work();
  }();
  Check(result.status());
  return *std::move(result);
}

Object Joined(const std::vector<Buffer>& pieces) {
  std::string bytes;
  bytes.reserve(TotalSize(pieces));
  for (const Buffer& piece : pieces) bytes += piece.view();
  return py::Bytes(bytes);
}

Object ContentsOf(const std::vector<OutputFile>& files) {
  return py::List(files,
                  [](const OutputFile& file) { return Joined(file.pieces); });
}

Object ListOf(const Shape& shape) {
  return py::List(shape,
                  [](int size) { return py::Own(PyLong_FromLong(size)); });
}

// Memory of Python's, without a copy. The limited API has buffers only
// from 3.11 on.
Buffer Borrow(PyObject* owner, const void* data, size_t size) {
  const std::shared_ptr<PyObject> kept(Py_NewRef(owner), [](PyObject* own) {
    const py::WithGil gil;
    Py_DecRef(own);
  });
  return {kept, size == 0 ? "" : data, size};
}

Buffer BorrowBytes(PyObject* bytes) {
  char* data = nullptr;
  Py_ssize_t size = 0;
  py::Checked(PyBytes_AsStringAndSize(bytes, &data, &size));
  return Borrow(bytes, data, size);
}

// Of a contiguous NumPy array.
Buffer BorrowArray(PyObject* array) {
  const auto get = [](PyObject* object, const char* name) {
    return py::Own(PyObject_GetAttrString(object, name));
  };
  const Object address = get(get(array, "ctypes").get(), "data");
  const size_t size = py::Checked(PyLong_AsSize_t(get(array, "nbytes").get()));
  return Borrow(array, py::Checked(PyLong_AsVoidPtr(address.get())), size);
}

std::stop_source MakeStop(PyObject* /*arguments*/) { return {}; }
using StopClass = py::Class<std::stop_source, MakeStop>;

Object RequestStop(PyObject* self, PyObject* /*arguments*/) {
  StopClass::Of(self).request_stop();
  return py::None();
}

Request MakeRequest(PyObject* arguments) {
  const auto [command, model, quantized] = py::Unpack<3>(arguments);
  return {FindCommand(py::ToString(command)).command, py::ToString(model),
          py::ToString(quantized)};
}
using RequestClass = py::Class<Request, MakeRequest>;

Object AddContent(PyObject* self, PyObject* arguments) {
  const auto [name, content] = py::Unpack<2>(arguments);
  RequestClass::Of(self).options.contents[py::ToString(name)] =
      BorrowBytes(content);
  return py::None();
}

// The type has NumPy's name for it, which is also ours.
Object AddArray(PyObject* self, PyObject* arguments) {
  const auto [name, values, type_name, shape] = py::Unpack<4>(arguments);
  Tensor array = {.data = BorrowArray(values)};
  for (const int64_t size : py::ToVector(shape, PyLong_AsLongLong)) {
    if (!std::in_range<int>(size))
      Check(Invalid("an array's axis of ", size, " is too long"));
    array.shape.push_back(static_cast<int>(size));
  }
  const std::string type = py::ToString(type_name);
  const std::optional<ElementType> found = FindElementType(type);
  if (!found) Check(Invalid("an array of ", type, " holds no plain numbers"));
  array.type = *found;
  RequestClass::Of(self).options.run.data.arrays[py::ToString(name)] =
      std::move(array);
  return py::None();
}

Object Set(PyObject* self, PyObject* arguments) {
  const auto [flag, name, text, numbers] = py::Unpack<4>(arguments);
  const std::string option = py::ToString(flag);
  const std::vector<Option> options = OptionsFor(RequestClass::Of(self));
  const auto found = std::ranges::find(options, option, &Option::name);
  Check(found != options.end()
            ? found->set({py::ToString(name), py::ToString(text),
                          py::ToVector(numbers, PyFloat_AsDouble)})
            : UsageError("this command has no option --", option));
  return py::None();
}

Object Run(PyObject* self, PyObject* arguments) {
  const auto [stop, drop] = py::Unpack<2>(arguments);
  Request request = RequestClass::Of(self);
  const InterruptScope scope(StopClass::Of(stop).get_token());
  if (drop != Py_None) {
    // The job calls it on this thread, where its exception then stays set.
    request.options.metric_drop = [function =
                                       drop](const std::vector<Buffer>& model) {
      const py::WithGil gil;
      const Object result = py::Own(
          PyObject_CallObject(function, py::Tuple(Joined(model)).get()));
      return py::Checked(PyFloat_AsDouble(result.get()));
    };
  }
  const Outcome outcome = Call([&] { return RunCommand(request); });
  Object result = py::Own(PyDict_New());
  const auto add = [&](const char* key, const Object& value) {
    py::Checked(PyDict_SetItemString(result.get(), key, value.get()));
  };
  add("products", ContentsOf(outcome.products));
  add("arrays", py::List(outcome.arrays, [](const Tensor& array) {
        return py::Tuple(Text(array.name),
                         py::Own(PyByteArray_FromStringAndSize(
                             array.data.data(), array.num_bytes())),
                         Text(ToString(array.type)), ListOf(array.shape));
      }));
  add("text", Text(outcome.text));
  add("json", Text(outcome.json));
  add("warnings", py::List(outcome.warnings, Text));
  add("html", Text(outcome.summary ? ToHtml(*outcome.summary, "qcast") : ""));
  return result;
}

// For each input: its signature, its name there, its tensor's, and its shape.
Object Inputs(PyObject* self, PyObject* /*arguments*/) {
  const Request& request = RequestClass::Of(self);
  const auto inputs = Call([&] { return ListInputs(request.model_file()); });
  return py::List(inputs, [](const NamedInput& input) {
    return py::Tuple(Text(input.place), Text(input.name),
                     Text(input.tensor_name), ListOf(input.shape));
  });
}

Object MergeRanges(PyObject* self, PyObject* /*arguments*/) {
  const Request& request = RequestClass::Of(self);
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

Object ReservoirOf(PyObject* /*module*/, PyObject* arguments) {
  return py::Bytes(ReservoirPath(py::ToString(py::Unpack<1>(arguments)[0])));
}

// For each file: its path, its content, and whether it is private.
Object Write(PyObject* /*module*/, PyObject* arguments) {
  Check(
      WriteFiles(py::ToVector(py::Unpack<1>(arguments)[0], [](PyObject* file) {
        const auto [path, content, is_private] = py::Unpack<3>(file);
        return OutputFile{
            py::ToString(path), {BorrowBytes(content)}, is_private == Py_True};
      })));
  return py::None();
}

Object Main(PyObject* /*module*/, PyObject* arguments) {
  const auto words = py::ToVector(py::Unpack<1>(arguments)[0], py::ToString);
  std::vector<const char*> pointers = {"quantize"};
  for (const std::string& word : words) pointers.push_back(word.c_str());
  return py::Own(PyLong_FromLong(
      cli::Main(static_cast<int>(pointers.size()), pointers.data())));
}

// Each table of methods ends with an empty one.
Object MakeModule(PyObject* /*self*/, PyObject* /*arguments*/) {
  using py::Method;
  static std::array functions = {Method<ReservoirOf>("reservoir_path"),
                                 Method<Write>("write"), Method<Main>("main"),
                                 PyMethodDef()};
  static std::array of_stop = {Method<RequestStop>("request"), PyMethodDef()};
  static std::array of_request = {Method<AddContent>("add_content"),
                                  Method<AddArray>("add_array"),
                                  Method<Set>("set"),
                                  Method<Inputs>("inputs"),
                                  Method<MergeRanges>("merge_ranges"),
                                  Method<Run>("run"),
                                  PyMethodDef()};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", nullptr, -1,
                                   functions.data()};
  Object module = py::Own(PyModule_Create(&definition));
  py::Checked(
      PyModule_AddStringConstant(module.get(), "version", QCAST_VERSION));
  StopClass::Define(module.get(), "qcast._core.Stop", of_stop.data());
  RequestClass::Define(module.get(), "qcast._core.Request", of_request.data());
  return module;
}

}  // namespace
}  // namespace qcast

PyMODINIT_FUNC PyInit__core() {
  return qcast::py::Guarded<qcast::MakeModule>(nullptr, nullptr);
}
