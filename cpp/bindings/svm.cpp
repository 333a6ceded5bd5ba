#include "bindings/kernel_matrix.hpp"
#include "svm/predict.hpp"
#include "svm/train.hpp"

namespace fastml::bindings {
namespace {

// What a fastml.svm._training.Training holds.
struct Training {
  explicit Training(py::handle training)
      : kernel(kernel_matrix(training.attr("X"), training.attr("X"), training.attr("formula"),
                             training.attr("float32_products").cast<bool>())),
        costs(vector_view<const double>(training.attr("costs"), "costs", kernel.rows())),
        options{training.attr("tolerance").cast<double>(), training.attr("max_steps").cast<Index>(),
                training.attr("shrinking").cast<bool>(),
                training.attr("cache_bytes").cast<double>()} {}

  std::span<const Index> rows(py::handle indices) const {
    const auto view = vector_view<const Index>(indices, "rows");
    require_indices(view, kernel.rows(), "A training row is out of range.");
    return view;
  }

  pairwise::KernelMatrix kernel;
  std::span<const double> costs;
  svm::SolverOptions options;
};

std::span<const Index> class_starts_view(py::handle object, Index total) {
  const auto starts = vector_view<const Index>(object, "class_starts");
  require(starts.size() > 2 && starts.front() == 0 && starts.back() == total &&
              std::ranges::is_sorted(starts),
          "The counts of support vectors do not match the model.");
  return starts;
}

Index pair_count(Index classes) { return classes * (classes - 1) / 2; }

py::tuple to_arrays(std::span<const svm::Report> reports) {
  std::vector<double> intercepts;
  std::vector<Index> steps, outcomes;
  for (const svm::Report& report : reports) {
    intercepts.push_back(report.intercept);
    steps.push_back(report.steps);
    outcomes.push_back(static_cast<Index>(report.outcome));
  }
  return py::make_tuple(to_array(intercepts), to_array(steps), to_array(outcomes));
}

py::tuple train_classifier(py::handle training, py::handle rows, py::handle class_starts,
                           py::handle coefficients) {
  const Training task(training);
  const auto chosen = task.rows(rows);
  const auto starts = class_starts_view(class_starts, std::ssize(chosen));
  const auto out =
      matrix_view<double>(coefficients, "coefficients", std::ssize(starts) - 2, std::ssize(chosen));
  return to_arrays(run_kernel([&] {
    return svm::train_classifier(task.kernel, chosen, starts, task.costs, task.options, out);
  }));
}

py::tuple train_regressor(py::handle training, py::handle rows, py::handle targets, double epsilon,
                          py::handle coefficients) {
  const Training task(training);
  const auto chosen = task.rows(rows);
  require(!chosen.empty(), "No row has a positive weight.");
  const auto values = vector_view<const double>(targets, "y", task.kernel.rows());
  const auto out = vector_view<double>(coefficients, "coefficients", std::ssize(chosen));
  const svm::Report report = run_kernel([&] {
    return svm::train_regressor(task.kernel, chosen, values, task.costs, epsilon, task.options,
                                out);
  });
  return to_arrays({&report, 1});
}

void add_kernel_sums(py::handle support_vectors, py::handle X, py::handle formula,
                     bool float32_products, py::handle class_starts, py::handle coefficients,
                     py::handle decisions) {
  require(!formula.is_none(), "A formula is needed.");
  const auto kernel = kernel_matrix(support_vectors, X, formula, float32_products);
  const auto starts = class_starts_view(class_starts, kernel.rows());
  const Index classes = std::ssize(starts) - 1;
  const auto weights =
      matrix_view<const double>(coefficients, "dual_coef_", classes - 1, kernel.rows());
  const auto out = matrix_view<double>(decisions, "decisions", kernel.cols(), pair_count(classes));
  run_kernel([&] { svm::add_kernel_sums(kernel, starts, weights, out); });
}

void count_votes(py::handle decisions, py::handle votes, py::handle confidence) {
  const auto won = matrix_view<double>(votes, "votes");
  const auto sums = matrix_view<double>(confidence, "confidence", won.rows, won.cols);
  const auto pairs =
      matrix_view<const double>(decisions, "decisions", won.rows, pair_count(won.cols));
  run_kernel([&] { svm::count_votes(pairs, won, sums); });
}

double variance(py::handle values) {
  return with_float_type(values, [&]<class T>(T) {
    const auto view = vector_view<const T>(values, "values");
    require(!view.empty(), "There are no values.");
    return run_kernel([&] { return svm::variance(view); });
  });
}

void bind_svm(py::module_& module) {
  module.def("train_classifier", train_classifier);
  module.def("train_regressor", train_regressor);
  module.def("add_kernel_sums", add_kernel_sums);
  module.def("count_votes", count_votes);
  module.def("variance", variance);
}

const Submodule submodule("svm", bind_svm);

}  // namespace
}  // namespace fastml::bindings
