#include "bindings/arrays.hpp"
#include "cluster/centres.hpp"
#include "cluster/lloyd.hpp"
#include "cluster/seeding.hpp"
#include "cluster/spread.hpp"

namespace fastml::bindings {
namespace {

using namespace cluster;

// Views of a chunk's rows and weights, and the objects that keep them alive.
struct HeldRows {
  HeldRows(py::object rows_object, py::object weights_object)
      : owners(py::make_tuple(rows_object, weights_object)),
        rows(with_rows(rows_object, "X", [](auto view) { return AnyRows(view); })),
        count(std::visit([](const auto& view) { return view.rows; }, rows)),
        features(std::visit([](const auto& view) { return view.cols; }, rows)),
        weights{optional_vector_view<const double>(weights_object, "sample_weight", count)} {
    require(count > 0 && features > 0, "X is empty.");
  }

  py::object owners;
  AnyRows rows;
  Index count;
  Index features;
  Weights weights;
};

MatrixView<const double> centres_view(py::handle centres, Index features, Index count = kAnySize) {
  const auto view = matrix_view<const double>(centres, "centres", count, features);
  require(view.rows > 0 && view.rows < Index{1} << 30 && view.cols > 0,
          "There are no centres, or too many.");
  return view;
}

class LloydRun {
 public:
  LloydRun(py::object rows, py::object weights, py::handle centres, unsigned bounds)
      : held_(rows, weights) {
    const auto view = centres_view(centres, held_.features);
    require(bounds <= static_cast<unsigned>(BoundKind::boxes), "Unknown kind of bounds.");
    clusters_ = view.rows;
    lloyd_ = run_kernel([&] {
      return start_lloyd(held_.rows, held_.weights, view, static_cast<BoundKind>(bounds));
    });
  }

  void assign(py::handle centres) {
    const auto view = centres_view(centres, held_.features, clusters_);
    run_kernel([&] { lloyd_->assign(view); });
  }

  py::tuple sum_clusters(py::handle origin) {
    const auto origin_view = vector_view<const double>(origin, "origin", held_.features);
    Array<double> sums({clusters_, held_.features}), weights(clusters_);
    Array<Index> counts(clusters_);
    const ClusterSums out{matrix_view<double>(sums, "sums"),
                          vector_view<double>(weights, "weights"),
                          vector_view<Index>(counts, "counts")};
    run_kernel([&] { lloyd_->sum_clusters(origin_view, out); });
    return py::make_tuple(sums, weights, counts);
  }

  py::array labels() const { return per_row(&Lloyd::labels); }
  py::array squared_distances() const { return per_row(&Lloyd::squared_distances); }

 private:
  template <class T>
  py::array per_row(void (Lloyd::*write)(std::span<T>) const) const {
    Array<T> values(held_.count);
    const auto out = vector_view<T>(values, "values");
    run_kernel([&] { (*lloyd_.*write)(out); });
    return values;
  }

  HeldRows held_;
  Index clusters_;
  std::unique_ptr<Lloyd> lloyd_;
};

class SeedingRun {
 public:
  SeedingRun(py::object rows, py::object weights)
      : held_(rows, weights),
        seeding_(run_kernel([&] { return start_seeding(held_.rows, held_.weights); })) {}

  py::array try_candidates(py::handle candidates) {
    const auto view = centres_view(candidates, held_.features);
    require(seed_count_ > 0 && view.rows <= kMostCandidates, "No seed, or too many candidates.");
    Array<double> totals(view.rows);
    const auto out = vector_view<double>(totals, "totals");
    run_kernel([&] { seeding_->try_candidates(view, out); });
    return totals;
  }

  void add(py::handle seed) {
    const auto view = vector_view<const double>(seed, "seed", held_.features);
    run_kernel([&] { seeding_->add(view); });
    ++seed_count_;
  }

  Index locate(double share) const { return seeding_->locate(share); }
  Index seed_count() const { return seed_count_; }

 private:
  HeldRows held_;
  std::unique_ptr<Seeding> seeding_;
  Index seed_count_ = 0;
};

// Turns `sums` into the new centres, and returns the sum of their squared steps.
double sums_to_centres(py::handle centres, py::handle sums, py::handle weights, py::handle origin,
                       bool unit_length, bool round_to_float32) {
  const auto old = centres_view(centres, kAnySize);
  const auto out = matrix_view<double>(sums, "sums", old.rows, old.cols);
  const auto weights_view = vector_view<const double>(weights, "weights", old.rows);
  const CentreRule rule{vector_view<const double>(origin, "origin", old.cols), unit_length,
                        round_to_float32};
  return run_kernel([&] { return move_centres(old, out, weights_view, rule, out); });
}

py::array distances(py::handle rows, py::handle centres) {
  return with_rows(rows, "X", [&]<class Rows>(const Rows& view) -> py::array {
    const auto positions = centres_view(centres, view.cols);
    Array<typename Rows::Value> result({view.rows, positions.rows});
    const auto out = matrix_view<typename Rows::Value>(result, "distances");
    run_kernel([&] { distances_to_centres(view, positions, out); });
    return result;
  });
}

py::array in_place_distances(py::handle rows, py::handle centres) {
  return with_rows(rows, "X", [&]<class Rows>(const Rows& view) -> py::array {
    return with_float_type(centres, [&]<class C>(C) -> py::array {
      const auto positions = matrix_view<const C>(centres, "centres", kAnySize, view.cols);
      Array<double> result({positions.rows, view.rows});
      const auto out = matrix_view<double>(result, "distances");
      run_kernel([&] { squared_distances_in_place(view, positions, out); });
      return result;
    });
  });
}

py::tuple nearest(py::object rows, py::handle centres, double reach) {
  const HeldRows held(rows, py::none());
  const auto positions = centres_view(centres, held.features);
  Array<std::int32_t> labels(held.count);
  const auto out = vector_view<std::int32_t>(labels, "labels");
  return py::make_tuple(
      labels, run_kernel([&] { return nearest_centres(held.rows, positions, reach, out); }));
}

py::tuple spread(py::handle rows) {
  const HeldRows held(py::reinterpret_borrow<py::object>(rows), py::none());
  ColumnSpread found = run_kernel([&] { return column_spread(held.rows); });
  return py::make_tuple(to_array(std::move(found.means)), to_array(std::move(found.squares)));
}

void bind_kmeans(py::module_& module) {
  py::class_<LloydRun>(module, "Lloyd")
      .def(py::init<py::object, py::object, py::handle, unsigned>())
      .def("assign", &LloydRun::assign)
      .def("sum_clusters", &LloydRun::sum_clusters)
      .def("labels", &LloydRun::labels)
      .def("squared_distances", &LloydRun::squared_distances);
  py::class_<SeedingRun>(module, "Seeding")
      .def(py::init<py::object, py::object>())
      .def("try_candidates", &SeedingRun::try_candidates)
      .def("add", &SeedingRun::add)
      .def("locate", &SeedingRun::locate)
      .def("seed_count", &SeedingRun::seed_count);
  module.def("sums_to_centres", sums_to_centres);
  module.def("distances", distances);
  module.def("squared_distances_in_place", in_place_distances);
  module.def("nearest", nearest);
  module.def("spread", spread);
}

const Submodule kmeans("kmeans", bind_kmeans);

}  // namespace
}  // namespace fastml::bindings
