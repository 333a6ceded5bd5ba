#include "base/finite.hpp"
#include "base/rehearsal.hpp"
#include "base/transpose.hpp"
#include "bindings/arrays.hpp"
#include "simd/dispatch.hpp"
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

// False also for indices of any other type or layout than SciPy usually gives them.
bool is_canonical_csr(py::handle indptr, py::handle indices, std::pair<Index, Index> shape,
                      Index stored) {
  const auto [rows, cols] = shape;
  using Narrow = std::int32_t;
  const auto is_plain = [](py::handle given, Index size) {
    if (!py::isinstance<Array<Narrow>>(given)) return false;
    const auto array = py::reinterpret_borrow<py::array>(given);
    return array.ndim() == 1 && array.size() == size &&
           reinterpret_cast<std::uintptr_t>(array.data()) % alignof(Narrow) == 0;
  };
  if (!is_plain(indptr, rows + 1) || !is_plain(indices, stored)) return false;
  const auto starts = vector_view<const Narrow>(indptr, "indptr");
  const auto columns = vector_view<const Narrow>(indices, "indices");
  return cols <= INT32_MAX && sparse::is_canonical(starts, columns, cols);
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
  module.def("is_canonical_csr", is_canonical_csr);
  module.def("transposed", transposed);
}

const Submodule runtime("runtime", bind_runtime);

}  // namespace
}  // namespace fastml::bindings
