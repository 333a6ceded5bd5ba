#include <string>

#include "bindings/arrays.hpp"
#include "bindings/enums.hpp"
#include "neighbors/density.hpp"
#include "neighbors/screen.hpp"
#include "neighbors/search.hpp"

namespace fastml::bindings {
namespace {

using namespace neighbors;

Metric make_metric(const std::string& name, double p) {
  require(p > 0 && p < kInfinity, "p must be positive and finite.");
  return {named<Metric::Kind>(name, {"euclidean", "sqeuclidean", "manhattan", "chebyshev",
                                     "minkowski", "cosine", "braycurtis", "canberra"}),
          p};
}

Density make_density(const std::string& kernel, double bandwidth, py::handle log_weights,
                     Index rows) {
  return {named<DensityKernel>(
              kernel, {"gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine"}),
          bandwidth, vector_view<const double>(log_weights, "log_weights", rows)};
}

DenseRows dense_rows(py::handle rows, const char* name, Index cols = kAnySize) {
  return with_float_type(rows, [&]<class T>(T) {
    return DenseRows(matrix_view<const T>(rows, name, kAnySize, cols));
  });
}

// A search, and the Python object whose memory it views.
class Searcher {
 public:
  // The queries will be rows of distances.
  explicit Searcher(Index rows) : rows_(rows), cols_(rows) {}

  Searcher(py::object rows, const std::string& method, const std::string& metric_name, double p,
           py::handle basis, double byte_step)
      : owner_(std::move(rows)) {
    const Metric metric = make_metric(metric_name, p);
    if (!is_dense(owner_)) {
      require(!metric.is_relative(), "This metric needs dense rows.");
      const SparseRows view = csr_view<double>(owner_, "X");
      set_shape(view.rows, view.cols);
      sparse_ = run_kernel([&] { return sparse_search(view, metric); });
      return;
    }
    const DenseRows view = dense_rows(owner_, "X");
    set_shape(view.rows, view.cols);
    const auto directions = basis.is_none()
                                ? MatrixView<const float>{}
                                : matrix_view<const float>(basis, "basis", kAnySize, cols_);
    dense_ = run_kernel([&] {
      if (method == "tree") return tree_search(view, metric);
      if (method == "screen") return screened_search(view, metric, {directions, byte_step});
      require(method == "direct", "Unknown search method.");
      return direct_search(view, metric);
    });
  }

  Index nearest(py::handle queries, Index own_rows, py::handle distances,
                py::handle indices) const {
    const auto out = matrix_view<double>(distances, "distances");
    require(out.cols > 0, "At least one neighbour must be asked for.");
    Nearest results(out, matrix_view<Index>(indices, "indices", out.rows, out.cols), own_rows);
    return run(queries, out.rows, results);
  }

  py::tuple within(py::handle queries, Index own_rows, py::handle radii, bool by_distance) const {
    const auto limits = vector_view<const double>(radii, "radii");
    Within results(limits, by_distance, own_rows);
    run(queries, std::ssize(limits), results);
    std::vector<Index> starts = results.starts();
    Buffer<double> distances(starts.back());
    Buffer<Index> indices(starts.back());
    run_kernel([&] { results.move_to(starts, distances.data(), indices.data()); });
    return py::make_tuple(to_array(std::move(distances)), to_array(std::move(indices)),
                          to_array(std::move(starts)));
  }

  void kernel_sums(py::handle queries, const std::string& kernel, double bandwidth,
                   py::handle log_weights, double tolerance, py::handle out) const {
    const auto sums = vector_view<double>(out, "out");
    KernelSums results(make_density(kernel, bandwidth, log_weights, rows_), tolerance, sums);
    run(queries, std::ssize(sums), results);
  }

 private:
  void set_shape(Index rows, Index cols) {
    require(rows > 0 && cols > 0, "There are no rows to search.");
    rows_ = rows;
    cols_ = cols;
  }

  Index run(py::handle queries, Index count, Results& results) const {
    return is_dense(queries)
               ? run(dense_.get(), dense_rows(queries, "X", cols_), count, results)
               : run(sparse_.get(), csr_view<double>(queries, "X", cols_), count, results);
  }

  template <class Rows>
  Index run(const Search<Rows>* search, const Rows& queries, Index count, Results& results) const {
    require(queries.rows == count, "There must be one result for each query.");
    require(search || !owner_, "The queries and the rows must be both dense or both sparse.");
    return run_kernel([&] {
      if (search) return search->run(queries, results);
      offer_distances(queries, results);
      return count * rows_;
    });
  }

  py::object owner_;
  Index rows_ = 0;
  Index cols_ = 0;
  DenseSearch dense_;
  SparseSearch sparse_;
};

void all_kernel_sums(py::handle rows, const std::string& metric_name, py::handle queries,
                     const std::string& kernel, double bandwidth, py::handle log_weights,
                     py::handle out) {
  const auto references = matrix_view<const double>(rows, "rows");
  require(references.rows > 0, "There are no rows to sum over.");
  const auto points = matrix_view<const double>(queries, "X", kAnySize, references.cols);
  const auto sums = vector_view<double>(out, "out", points.rows);
  const Density density = make_density(kernel, bandwidth, log_weights, references.rows);
  const Metric metric = make_metric(metric_name, 2);
  run_kernel([&] { sum_all_kernels(density, metric, references, points, sums); });
}

void bind_neighbors(py::module_& module) {
  module.attr("NO_OWN_ROWS") = kNoOwnRows;
  module.attr("NO_ROW") = kNoRow;
  py::class_<Searcher>(module, "Searcher")
      .def(py::init<Index>())
      .def(py::init<py::object, const std::string&, const std::string&, double, py::handle,
                    double>(),
           "rows"_a, "method"_a, "metric"_a, "p"_a, "basis"_a = py::none(), "byte_step"_a = 0.0)
      .def("nearest", &Searcher::nearest)
      .def("within", &Searcher::within, py::arg("queries"), py::arg("own_rows"), py::arg("radii"),
           py::arg("by_distance"))
      .def("kernel_sums", &Searcher::kernel_sums);
  module.def("can_screen_bytes", can_screen_bytes);
  module.def("all_kernel_sums", all_kernel_sums);
}

const Submodule submodule("neighbors", bind_neighbors);

}  // namespace
}  // namespace fastml::bindings
