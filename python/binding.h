// C++ forms of Python's limited API, with which one wheel serves every Python
// from 3.10 on. pybind11 cannot keep to that API, and nanobind only from 3.12.

#ifndef QCAST_PYTHON_BINDING_H_
#define QCAST_PYTHON_BINDING_H_

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <array>
#include <exception>
#include <memory>
#include <new>
#include <string>
#include <tuple>
#include <vector>

namespace qcast::py {

// Thrown once Python's own exception has been set.
struct Raised {};

struct Release {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
using Object = std::unique_ptr<PyObject, Release>;

// Takes the new reference that a call returned, which is null if it failed.
inline Object Own(PyObject* result) {
  if (result == nullptr) throw Raised();
  return Object(result);
}

// The same for a number, whose failures look like any other value.
template <typename T>
T Checked(T result) {
  if (PyErr_Occurred() != nullptr) throw Raised();
  return result;
}

inline Object None() { return Own(Py_NewRef(Py_None)); }

inline Object Bytes(const std::string& bytes) {
  return Own(PyBytes_FromStringAndSize(bytes.data(), std::ssize(bytes)));
}

// A name from a file may be no UTF-8.
inline Object Text(const std::string& text) {
  return Own(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

template <typename... Objects>
Object Tuple(const Objects&... objects) {
  return Own(PyTuple_Pack(sizeof...(objects), objects.get()...));
}

template <typename Items, typename Convert>
Object List(const Items& items, const Convert& convert) {
  Object list = Own(PyList_New(0));
  for (const auto& item : items) {
    Checked(PyList_Append(list.get(), convert(item).get()));
  }
  return list;
}

// Of a str or of bytes.
inline std::string ToString(PyObject* object) {
  const char* text = nullptr;
  Py_ssize_t size = 0;
  Checked(PyArg_Parse(object, "s#", &text, &size));
  return {text, static_cast<size_t>(size)};
}

template <typename Convert>
auto ToVector(PyObject* items, const Convert& convert) {
  std::vector<decltype(convert(items))> values;
  for (Py_ssize_t i = 0; i < Checked(PySequence_Size(items)); ++i) {
    values.push_back(Checked(convert(Own(PySequence_GetItem(items, i)).get())));
  }
  return values;
}

// The items of a tuple that must have so many. They last as long as it does.
template <size_t kCount>
std::array<PyObject*, kCount> Unpack(PyObject* tuple) {
  std::array<PyObject*, kCount> items;
  std::apply(
      [&](auto&... item) {
        Checked(PyArg_UnpackTuple(tuple, "_core", kCount, kCount, &item...));
      },
      items);
  return items;
}

// Takes the GIL on any thread, even one that has it.
class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = PyGILState_Ensure();
};

// Calls a function for Python, to which no C++ exception may pass.
template <auto kFunction>
PyObject* Guarded(PyObject* self, PyObject* arguments) try {
  return kFunction(self, arguments).release();
} catch (const Raised&) {
  return nullptr;
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory();
} catch (const std::exception& error) {
  return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
}

// A function of its object or module, and of the tuple of its arguments.
template <auto kFunction>
constexpr PyMethodDef Method(const char* name) {
  return {name, Guarded<kFunction>, METH_VARARGS};
}

// A Python class whose objects each hold a T, which kMake makes of the
// arguments.
template <typename T, T (*kMake)(PyObject*)>
class Class {
 public:
  // The name and the methods must last for good.
  static void Define(PyObject* module, const char* name, PyMethodDef* methods) {
    std::array<PyType_Slot, 4> slots = {
        {{Py_tp_new, reinterpret_cast<void*>(New)},
         {Py_tp_dealloc, reinterpret_cast<void*>(Delete)},
         {Py_tp_methods, methods}}};
    PyType_Spec spec = {name, sizeof(Box), 0, Py_TPFLAGS_DEFAULT, slots.data()};
    type =
        reinterpret_cast<PyTypeObject*>(Own(PyType_FromSpec(&spec)).release());
    Checked(PyModule_AddType(module, type));
  }

  static T& Of(PyObject* object) {
    Box* box = nullptr;
    Checked(PyArg_Parse(object, "O!", type, &box));
    return *box->value;
  }

 private:
  struct Box {
    PyObject head;
    T* value;
  };

  static Object Make(PyObject* /*self*/, PyObject* arguments) {
    Object object = Own(PyType_GenericAlloc(type, 0));
    reinterpret_cast<Box*>(object.get())->value = new T(kMake(arguments));
    return object;
  }

  static PyObject* New(PyTypeObject* /*type*/, PyObject* arguments,
                       PyObject* /*keywords*/) {
    return Guarded<Make>(nullptr, arguments);
  }

  static void Delete(PyObject* object) {
    delete reinterpret_cast<Box*>(object)->value;
    PyObject_Free(object);
    Py_DecRef(reinterpret_cast<PyObject*>(type));
  }

  static inline PyTypeObject* type = nullptr;
};

}  // namespace qcast::py

#endif  // QCAST_PYTHON_BINDING_H_
