#include <cstring>
#include <vector>

#include "bindings/arrays.hpp"
#include "sgd/descent.hpp"

namespace fastml::bindings {
namespace {

sgd::Settings read_settings(py::handle settings) {
  const auto real = [&](const char* name) { return settings.attr(name).cast<double>(); };
  const auto whole = [&](const char* name) { return settings.attr(name).cast<Index>(); };
  require(whole("batch_size") > 0, "batch_size must be positive.");
  const auto kind = settings.attr("loss").cast<loss::Kind>();
  require(kind != loss::Kind::softmax, "A learner has one score.");
  return {{kind, real("epsilon")},
          real("l1"),
          real("l2"),
          static_cast<sgd::Schedule>(whole("schedule")),
          real("slowdown"),
          real("intercept_rate"),
          whole("batch_size"),
          whole("average_from")};
}

// `from` is a fastml._solvers.Learners. `sides` has a row for each learner of a classifier: the
// positive class, its weight, and that of the others.
std::vector<sgd::Learner> read_learners(py::handle from, py::handle sides,
                                        const sgd::Settings& settings) {
  const auto weights = matrix_view<double>(from.attr("weights"), "weights");
  const Index count = weights.rows;
  require(count > 0, "A descent needs a learner.");
  const auto optional = [&](const char* name, bool used) {
    return matrix_view<double>(from.attr(name), name, count, used ? weights.cols + 1 : 0);
  };
  const auto intercepts = vector_view<double>(from.attr("intercepts"), "intercepts", count);
  const auto sums = optional("sums", settings.average_from > 0);
  const auto pulled = optional("pulled", settings.l1 > 0);
  const auto rate = from.attr("first_rate").cast<double>();
  const auto step = from.attr("first_step").cast<Index>();
  std::vector<sgd::Learner> learners;
  for (Index k = 0; k < count; ++k) {
    const auto row = [k](MatrixView<double> m) { return std::span<double>(m.row(k), m.cols); };
    learners.push_back({row(weights), &intercepts[k], row(sums), row(pulled), rate, step, {}});
  }
  if (sides.is_none()) return learners;
  const auto side = matrix_view<const double>(sides, "sides", count, 3);
  for (Index k = 0; k < count; ++k) learners[k].side = {side(k, 0), side(k, 1), side(k, 2)};
  return learners;
}

template <class T>
std::optional<T> optional_number(py::handle value) {
  return value.is_none() ? std::nullopt : std::optional(value.cast<T>());
}

// The capsule of a NumPy bit generator points to a struct that begins with these fields.
std::optional<sgd::RandomBits> read_bits(py::handle generator) {
  if (generator.is_none()) return std::nullopt;
  const py::object capsule = generator.attr("bit_generator").attr("capsule");
  const void* fields = PyCapsule_GetPointer(capsule.ptr(), "BitGenerator");
  if (!fields) throw py::error_already_set();
  sgd::RandomBits bits;
  std::memcpy(&bits, fields, sizeof bits);
  return bits;
}

sgd::Descent make_descent(py::handle learners, py::handle sides, py::handle settings_object,
                          py::handle patience, py::handle generator) {
  const sgd::Settings settings = read_settings(settings_object);
  return {read_learners(learners, sides, settings),
          settings,
          {optional_number<double>(patience.attr("tol")), patience.attr("epochs").cast<Index>(),
           patience.attr("slows_down_first").cast<bool>()},
          read_bits(generator)};
}

// Runs kernel(x, lesson, order).
template <class Kernel>
void with_lesson(const sgd::Descent& descent, py::handle rows, py::handle order, py::handle targets,
                 py::handle weights, const Kernel& kernel) {
  with_rows(rows, "X", [&](auto x) {
    require(x.cols == std::ssize(descent.learners()[0].weights), "X has the wrong width.");
    const auto visits = vector_view<Index>(order, "order");
    require_indices<Index>(visits, x.rows, "A row is out of range.");
    const sgd::Lesson lesson{visits, vector_view<const double>(targets, "y", x.rows),
                             vector_view<const double>(weights, "sample_weight", x.rows)};
    run_kernel([&] { kernel(x, lesson, visits); });
  });
}

void run_pass(sgd::Descent& descent, py::handle rows, py::handle order, py::handle targets,
              py::handle weights) {
  with_lesson(descent, rows, order, targets, weights,
              [&](auto x, const sgd::Lesson& lesson, auto) { descent.run_pass(x, lesson); });
}

py::array run_epochs(sgd::Descent& descent, py::handle rows, py::handle order, py::handle targets,
                     py::handle weights, Index limit) {
  std::vector<double> curve;
  with_lesson(descent, rows, order, targets, weights,
              [&](auto x, const sgd::Lesson& lesson, std::span<Index> visits) {
                while (std::ssize(curve) < limit && !descent.has_stopped()) {
                  descent.shuffle(visits);
                  descent.run_pass(x, lesson);
                  curve.push_back(descent.end_epoch({}));
                }
              });
  return to_array(std::move(curve));
}

double end_epoch(sgd::Descent& descent, py::handle scores) {
  const auto view = optional_vector_view<const double>(scores, "scores", descent.learners().size());
  return run_kernel([&] { return descent.end_epoch(view); });
}

py::array steps(const sgd::Descent& descent) {
  std::vector<Index> steps;
  for (const sgd::Learner& learner : descent.learners()) steps.push_back(learner.step);
  return to_array(std::move(steps));
}

void bind_sgd(py::module_& module) {
  py::class_<sgd::Descent>(module, "Descent")
      .def(py::init(&make_descent), py::keep_alive<1, 2>(), py::keep_alive<1, 6>())
      .def_property_readonly("has_stopped", &sgd::Descent::has_stopped)
      .def_property_readonly("steps", steps)
      .def("shuffle", [](sgd::Descent& descent,
                         py::handle order) { descent.shuffle(vector_view<Index>(order, "order")); })
      .def("run_pass", run_pass)
      .def("end_epoch", end_epoch)
      .def("run_epochs", run_epochs);
}

const Submodule sgd_module("sgd", bind_sgd);

}  // namespace
}  // namespace fastml::bindings
