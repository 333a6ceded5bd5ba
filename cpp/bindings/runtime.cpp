#include "base/finite.hpp"
#include "base/rehearsal.hpp"
#include "base/transpose.hpp"
#include "bindings/arrays.hpp"
#include "simd/dispatch.hpp"
#include "sparse/sorting.hpp"
#include "sparse/structure.hpp"

namespace fastml::bindings {
namespace {

#if defined(__clang__)
constexpr const char* kCompiler = "Clang " __clang_version__;
#else
constexpr const char* kCompiler = "GCC " __VERSION__;
#endif

py::list simd_levels() {
  py::list names;
  for (int level = 0; level <= static_cast<int>(simd::best_level()); ++level) {
    names.append(simd::kLevelNames[level]);
  }
  return names;
}

py::tuple non_finite(py::handle values) {
  const NonFinite found = with_float_type(values, [&]<class T>(T) {
    const auto view = vector_view<const T>(values, "values");
    return run_kernel([&] { return find_non_finite(view); });
  });
  return py::make_tuple(found.nan, found.infinity);
}

template <class T>
bool is_plain(py::handle given, Index size) {
  if (!py::isinstance<Array<T>>(given)) return false;
  const auto array = py::reinterpret_borrow<py::array>(given);
  return array.ndim() == 1 && array.size() == size &&
         reinterpret_cast<std::uintptr_t>(array.data()) % alignof(T) == 0;
}

// The data and indices of a CSR matrix in canonical order: its own if they are so. None if that
// takes more than sorting, or if they have another type or layout than SciPy usually gives them.
py::object canonical_entries(py::handle data, py::handle indices, py::handle indptr,
                             std::pair<Index, Index> shape) {
  const Index rows = shape.first, cols = shape.second, stored = py::len(data);
  using Narrow = std::int32_t;
  if (!is_plain<Narrow>(indptr, rows + 1) || !is_plain<Narrow>(indices, stored) ||
      cols > INT32_MAX) {
    return py::none();
  }
  const auto starts = vector_view<const Narrow>(indptr, "indptr");
  const auto columns = vector_view<const Narrow>(indices, "indices");
  if (sparse::is_canonical(starts, columns, cols)) return py::make_tuple(data, indices);
  return with_float_type(data, [&]<class T>(T) -> py::object {
    if (!is_plain<T>(data, stored)) return py::none();
    Array<T> values(stored);
    Array<Narrow> sorted(stored);
    if (!sparse::sort_rows(starts, columns, vector_view<const T>(data, "data").data(), cols,
                           sorted.mutable_data(), values.mutable_data())) {
      return py::none();
    }
    return py::make_tuple(values, sorted);
  });
}

py::array transposed(py::handle matrix) {
  return with_float_type(matrix, [&]<class T>(T) -> py::array {
    const auto from = matrix_view<const T>(matrix, "matrix");
    Array<T> result({from.cols, from.rows});
    const auto to = matrix_view<T>(result, "result");
    run_kernel([&] { transpose(from, to); });
    return result;
  });
}

py::dict rehearsal_times() {
  const RehearsalTimes times = end_rehearsal();
  return py::dict("total"_a = times.total, "serial"_a = times.serial,
                  "outside_kernels"_a = times.outside_kernels,
                  "longest_task"_a = times.longest_task, "span"_a = times.span,
                  "loops"_a = times.loops);
}

void bind_runtime(py::module_& module) {
  module.attr("compiler") = kCompiler;
  module.def("simd_levels", simd_levels);
  module.def("simd_level", [] { return static_cast<int>(simd::active_level()); });
  module.def("set_simd_level", [](unsigned level) { set_level(static_cast<simd::Level>(level)); });
  module.def("max_threads", max_threads);
  module.def("set_core_count", set_core_count);
  module.def("set_thread_limit", set_thread_limit);
  module.def("begin_rehearsal", begin_rehearsal);
  module.def("end_rehearsal", rehearsal_times);
  module.def("non_finite", non_finite);
  module.def("canonical_entries", canonical_entries);
  module.def("transposed", transposed);
}

const Submodule runtime("runtime", bind_runtime);

}  // namespace
}  // namespace fastml::bindings
