#include "bindings/tree.hpp"

#include "bindings/arrays.hpp"
#include "bindings/enums.hpp"
#include "tree/grow/forest.hpp"
#include "tree/model/permutation.hpp"
#include "tree/model/predictor.hpp"
#include "tree/model/quantiles.hpp"
#include "tree/model/unfold.hpp"
#include "tree/split/criterion.hpp"

namespace fastml::bindings {
namespace {

using namespace tree;

Impurity parse_impurity(py::handle name) {
  return named<Impurity>(name, {"gini", "entropy", "squared_error", "poisson", "absolute_error"});
}

template <class T>
MatrixView<const T> optional_matrix_view(py::handle object, const char* name, Index rows,
                                         Index cols = kAnySize) {
  return object.is_none() ? MatrixView<const T>{} : matrix_view<const T>(object, name, rows, cols);
}

template <class T>
std::span<const T> flat(MatrixView<const T> matrix) {
  return {matrix.data, static_cast<std::size_t>(matrix.rows * matrix.cols)};
}

// Returns function(view) for the DenseView or CsrView that fits X.
template <class Function>
auto with_cells(py::handle X, const Function& function) {
  return with_float_type(X, [&]<class T>(T) {
    if (!is_dense(X)) return function(csr_view<T>(X, "X"));
    if (py::reinterpret_borrow<py::array>(X).flags() & py::array::c_style) {
      const auto rows = matrix_view<const T>(X, "X");
      return function(DenseView<T>{rows.data, rows.rows, rows.cols, rows.stride, 1});
    }
    const auto columns = matrix_view<const T>(X.attr("T"), "X");
    return function(DenseView<T>{columns.data, columns.cols, columns.rows, 1, columns.stride});
  });
}

// `object` is a fastml._trees.Tree.
TreeView tree_view(py::handle object, Index features) {
  const auto vector = [&]<class T>(std::span<const T>& field, const char* name, Index size) {
    field = vector_view<const T>(object.attr(name), name, size);
  };
  const auto optional = [&]<class T>(std::span<const T>& field, const char* name, Index size) {
    field = optional_vector_view<const T>(object.attr(name), name, size);
  };
  TreeView tree;
  vector(tree.features, "features", kAnySize);
  const Index splits = tree.splits(), leaves = splits + 1;
  vector(tree.thresholds, "thresholds", splits);
  tree.children =
      flat(matrix_view<const std::int32_t>(object.attr("children"), "children", splits, 2));
  const auto missing_left =
      vector_view<const bool>(object.attr("missing_left"), "missing_left", splits);
  tree.missing_left = {reinterpret_cast<const std::uint8_t*>(missing_left.data()),
                       missing_left.size()};
  optional(tree.category_starts, "category_starts", splits + 1);
  optional(tree.categories, "categories", kAnySize);
  const auto values = matrix_view<const double>(object.attr("leaf_values"), "leaf_values", leaves);
  require(values.cols > 0, "A tree's leaves must have values.");
  tree.width = values.cols;
  tree.leaf_values = flat(values);
  optional(tree.leaf_weights, "leaf_weights", leaves);
  optional(tree.leaf_counts, "leaf_counts", leaves);
  optional(tree.target_starts, "target_starts", leaves + 1);
  tree.targets =
      flat(optional_matrix_view<double>(object.attr("targets"), "targets", kAnySize, tree.width));
  const py::object target_rows = object.attr("target_rows");
  const auto view_rows = [&]<class T>(T) {
    const auto rows = optional_vector_view<const T>(target_rows, "target_rows");
    tree.target_rows = {reinterpret_cast<const std::uint8_t*>(rows.data()), rows.size_bytes()};
    tree.target_row_bytes = sizeof(T);
  };
  py::isinstance<py::array_t<std::uint16_t>>(target_rows) ? view_rows(std::uint16_t{})
                                                          : view_rows(std::uint32_t{});
  check_tree(tree, features);
  return tree;
}

// int32 labels below `width`, or float64 values.
Targets targets_view(py::handle y, Index rows, Index width) {
  if (py::isinstance<py::array_t<double>>(y)) {
    const auto values = matrix_view<const double>(y, "y", rows, width);
    require(width > 0, "y has no columns.");
    return {.outputs = width, .width = width, .values = values.data};
  }
  const auto labels = matrix_view<const std::int32_t>(y, "y", rows);
  require(labels.cols > 0, "y has no columns.");
  const auto check = [&](Range range, int) {
    require_indices(flat(labels.row_range(range)), width, "A label is out of range.");
  };
  run_kernel([&] { for_node_blocks(rows, check); });
  return {.outputs = labels.cols, .width = width, .labels = labels.data};
}

// `object` is a fastml._trees.Rules.
Rules rules_view(py::handle object, const Targets& targets, Index columns) {
  const Rules rules{
      .impurity = parse_impurity(object.attr("criterion")),
      .strategy = named<Strategy>(object.attr("strategy"),
                                  {"automatic", "buckets", "small_sort", "radix_sort"}),
      .random_thresholds = object.attr("random_thresholds").cast<bool>(),
      .max_depth = object.attr("max_depth").cast<Index>(),
      .min_rows_to_split = object.attr("min_rows_to_split").cast<Index>(),
      .min_leaf_rows = object.attr("min_leaf_rows").cast<Index>(),
      .min_leaf_weight_share = object.attr("min_leaf_weight_share").cast<double>(),
      .max_columns = object.attr("max_columns").cast<Index>(),
      .max_leaves = object.attr("max_leaves").cast<Index>(),
      .min_impurity_decrease = object.attr("min_impurity_decrease").cast<double>(),
      .pruning_alpha = object.attr("pruning_alpha").cast<double>(),
      .monotonic =
          optional_vector_view<const std::int8_t>(object.attr("monotonic"), "monotonic", columns),
      .keep_targets = object.attr("keep_targets").cast<bool>()};
  const bool classifies = rules.impurity == Impurity::gini || rules.impurity == Impurity::entropy;
  require(classifies == (targets.labels != nullptr) && !(classifies && rules.keep_targets),
          "The criterion does not suit the targets.");
  require(rules.max_depth > 0 && rules.min_leaf_rows > 0 && rules.max_columns > 0,
          "A tree's limits must be positive.");
  require(rules.monotonic.empty() || (targets.outputs == 1 && targets.width <= 2),
          "Monotonic constraints need one output and at most two classes.");
  return rules;
}

CodedColumns code_columns(py::handle X, py::handle cardinalities, py::handle is_id,
                          bool numbers_too) {
  return with_cells(X, [&](auto rows) {
    require(0 < rows.rows && rows.rows <= kMaxRows && 0 < rows.cols && rows.cols <= INT32_MAX,
            "Trees take from 1 to 2^31 - 1 rows and columns.");
    const auto counts =
        optional_vector_view<const std::int32_t>(cardinalities, "cardinalities", rows.cols);
    const auto ids = optional_vector_view<const bool>(is_id, "is_id", rows.cols);
    return run_kernel([&] {
      if constexpr (requires { rows.row_step; }) {
        return CodedColumns(rows, counts, ids,
                            numbers_too ? Coding::all_columns : Coding::categories);
      } else {
        return CodedColumns(rows);
      }
    });
  });
}

Bootstrap make_bootstrap(Index rows, Index draws, py::handle weights) {
  require(0 < rows && rows <= kMaxRows && draws > 0, "A bootstrap needs rows and draws.");
  return {rows, draws, optional_vector_view<const double>(weights, "weights", rows)};
}

py::tuple among_drawn(const Bootstrap& bootstrap, py::handle seeds_object) {
  const auto seeds = vector_view<const std::uint64_t>(seeds_object, "seeds");
  auto [narrowed, rows] = run_kernel([&] { return bootstrap.among_drawn(seeds); });
  return py::make_tuple(std::move(narrowed), to_array(std::move(rows)));
}

py::list grow_fields(const CodedColumns& coded, const Targets& targets, const Rules& rules,
                     const Sampling& sampling) {
  std::vector<Tree> trees =
      run_kernel([&] { return grow_forest(coded, targets, rules, sampling); });
  const py::array pool = to_array(run_kernel([&] {
                           return pool_targets(trees, targets, coded.rows());
                         })).reshape({Index{-1}, targets.outputs});
  py::list all_fields;
  for (Tree& tree : trees) {
    const bool has_points = tree.points() > 0;
    const py::dict fields = tree_fields(std::move(tree));
    if (has_points) fields["targets"] = pool;
    all_fields.append(fields);
  }
  return all_fields;
}

py::list grow(const CodedColumns& coded, py::handle y, Index width, py::handle rules_object,
              py::handle seeds, py::handle weights, py::handle columns, const Bootstrap* bootstrap,
              bool balance_classes) {
  const Targets targets = targets_view(y, coded.rows(), width);
  Sampling sampling;
  sampling.seeds = vector_view<const std::uint64_t>(seeds, "seeds");
  const Index count = std::ssize(sampling.seeds);
  sampling.bootstrap = bootstrap;
  sampling.balance_classes = balance_classes && targets.labels;
  sampling.weights = optional_matrix_view<double>(weights, "weights", kAnySize, coded.rows());
  sampling.columns = optional_matrix_view<std::int32_t>(columns, "columns", count);
  require(sampling.weights.rows <= 1 || sampling.weights.rows == count,
          "Give one row of weights, or one per tree.");
  require(columns.is_none() || sampling.columns.cols > 0, "A tree needs columns.");
  require(!bootstrap || bootstrap->rows() == coded.rows(), "The bootstrap is of other rows.");
  require_indices(flat(sampling.columns), std::ssize(coded.columns()), "A column is out of range.");
  const Rules rules =
      rules_view(rules_object, targets,
                 columns.is_none() ? std::ssize(coded.columns()) : sampling.columns.cols);
  return grow_fields(coded, targets, rules, sampling);
}

py::list grow_each(const CodedColumns& coded, py::handle values, py::handle rules, py::handle seeds,
                   py::handle weights, py::handle leaves) {
  Sampling sampling;
  sampling.seeds = vector_view<const std::uint64_t>(seeds, "seeds");
  const Index count = std::ssize(sampling.seeds);
  sampling.values = matrix_view<const double>(values, "values", count, coded.rows());
  sampling.weights = matrix_view<const double>(weights, "weights", 1, coded.rows());
  sampling.leaves = matrix_view<std::int32_t>(leaves, "leaves", count, coded.rows());
  const Targets targets{.values = sampling.values.data};
  return grow_fields(coded, targets, rules_view(rules, targets, std::ssize(coded.columns())),
                     sampling);
}

Array<bool> selection(py::handle uniforms_object, Index draws) {
  const auto uniforms = vector_view<const double>(uniforms_object, "uniforms");
  Array<bool> is_selected(std::ssize(uniforms));
  select_rows(uniforms, draws, is_selected.mutable_data());
  return is_selected;
}

Predictor make_predictor(const py::tuple& trees, Index features, py::handle outputs,
                         py::handle base_score, py::handle sum_dtype) {
  require(!trees.empty() && 0 < features && features <= INT32_MAX,
          "A forest needs trees and columns.");
  std::vector<TreeView> views;
  for (const py::handle tree : trees) {
    views.push_back(tree_view(tree, features));
    require(views.back().width == views[0].width, "The trees of a forest differ in their outputs.");
  }
  const Index width = views[0].width;
  const auto own = optional_vector_view<const std::int32_t>(outputs, "outputs", std::ssize(views));
  const auto base =
      optional_vector_view<const double>(base_score, "base_score", own.empty() ? width : kAnySize);
  require(own.empty() || width == 1, "A tree that adds to one score must have one value a leaf.");
  require_indices(own, std::ssize(base), "A tree adds to a score that has no base score.");
  Summation summation{{base.begin(), base.end()},
                      {own.begin(), own.end()},
                      named<Precision>(sum_dtype, {"float64", "float32"})};
  if (base.empty()) summation.base.resize(width);
  if (summation.precision == Precision::float32) {
    for (double& score : summation.base) score = static_cast<float>(score);
  }
  return run_kernel([&] { return Predictor(std::move(views), features, std::move(summation)); });
}

// Returns a new matrix with a row for each of X, filled by fill(rows, out).
template <class T, class Fill>
Array<T> map_rows(const Predictor& predictor, py::handle X, Index width, const Fill& fill) {
  return with_cells(X, [&](auto rows) {
    require(rows.cols == predictor.features(), "X has the wrong number of columns.");
    Array<T> result({rows.rows, width});
    fill(rows, MatrixView<T>{result.mutable_data(), rows.rows, width});
    return result;
  });
}

Array<std::int32_t> find_leaves(const Predictor& predictor, py::handle X) {
  return map_rows<std::int32_t>(
      predictor, X, std::ssize(predictor.trees()),
      [&](auto rows, auto out) { run_kernel([&] { predictor.find_leaves(rows, out); }); });
}

Array<double> sum_values(const Predictor& predictor, py::handle X, py::handle skipped,
                         bool until_decided) {
  return map_rows<double>(predictor, X, predictor.scores(), [&](auto rows, auto out) {
    const auto bits = optional_matrix_view<std::uint8_t>(
        skipped, "skipped", std::ssize(predictor.trees()), ceil_div(rows.rows, 8));
    const Stop stop = until_decided ? Stop::when_decided : Stop::after_all_trees;
    run_kernel([&] { predictor.sum_values(rows, bits, stop, out); });
  });
}

Array<double> quantiles(const Predictor& predictor, py::handle X, py::handle levels_object) {
  const auto levels = vector_view<const double>(levels_object, "levels");
  const Index trees = std::ssize(predictor.trees()), width = std::ssize(levels) * predictor.width();
  return map_rows<double>(predictor, X, width, [&](auto rows, auto out) {
    run_kernel([&] {
      constexpr Index kLeavesAtOnce = 1 << 22;
      const Index chunk = std::min(rows.rows, ceil_div(kLeavesAtOnce, trees));
      Buffer<std::int32_t> buffer(chunk * trees);
      for (Index first = 0; first < rows.rows; first += chunk) {
        const Range range{first, std::min(rows.rows, first + chunk)};
        const MatrixView<std::int32_t> leaves{buffer.data(), range.size(), trees};
        predictor.find_leaves(rows.row_range(range), leaves);
        leaf_quantiles(predictor.trees(), leaves, levels, out.row_range(range));
      }
    });
  });
}

Array<double> importances(const Predictor& predictor, py::handle X, py::handle y,
                          py::handle class_starts, py::handle in_bag, std::uint64_t seed) {
  Index rows = 0;
  const CellReader cell = with_cells(X, [&](auto view) {
    require(view.cols == predictor.features(), "X has the wrong number of columns.");
    rows = view.rows;
    return cell_reader(view);
  });
  const Index trees = std::ssize(predictor.trees());
  const Targets targets = targets_view(y, rows, predictor.width());
  const auto starts = vector_view<const Index>(class_starts, "class_starts", targets.outputs + 1);
  require(starts.front() == 0 && starts.back() == targets.width && std::ranges::is_sorted(starts),
          "The classes do not match the trees.");
  const auto bits = matrix_view<const std::uint8_t>(in_bag, "in_bag", trees, ceil_div(rows, 8));
  Array<double> result({trees, predictor.features()});
  const MatrixView<double> out{result.mutable_data(), trees, predictor.features()};
  run_kernel([&] {
    permutation_importances(predictor.trees(), cell, rows, targets, starts, bits, seed, out);
  });
  return result;
}

py::tuple numbering(py::handle tree) {
  Numbering result = number_nodes(tree_view(tree, INT32_MAX));
  return py::make_tuple(to_array(std::move(result.split_nodes)),
                        to_array(std::move(result.leaf_nodes)),
                        to_array(std::move(result.leaf_depths)));
}

py::tuple split_statistics(py::handle object, py::handle leaf_impurities, Index outputs) {
  const TreeView tree = tree_view(object, INT32_MAX);
  require(!tree.leaf_weights.empty() && !tree.leaf_counts.empty(),
          "This tree has no training statistics.");
  SplitStatistics merged = merge_leaves(
      tree, vector_view<const double>(leaf_impurities, "leaf_impurities", tree.splits() + 1),
      parse_impurity(object.attr("criterion")), outputs);
  return py::make_tuple(to_array(std::move(merged.values)), to_array(std::move(merged.weights)),
                        to_array(std::move(merged.counts)), to_array(std::move(merged.impurities)));
}

void bind_tree(py::module_& module) {
  py::class_<CodedColumns>(module, "CodedColumns")
      .def(py::init(&code_columns), py::arg("X"), py::arg("cardinalities"), py::arg("is_id"),
           py::arg("numbers_too"), py::keep_alive<1, 2>())
      .def("grow", grow)
      .def("grow_each", grow_each);
  py::class_<Bootstrap>(module, "Bootstrap")
      .def(py::init(&make_bootstrap))
      .def_property_readonly("draws", &Bootstrap::draws)
      .def("among_drawn", among_drawn)
      .def("draw", [](const Bootstrap& bootstrap, std::uint64_t seed) {
        return to_array(run_kernel([&] { return bootstrap.draw(seed); }));
      });
  py::class_<Predictor>(module, "Predictor")
      .def(py::init(&make_predictor), py::keep_alive<1, 2>())
      .def("leaves", find_leaves)
      .def_property_readonly("n_scores", &Predictor::scores)
      .def("sums", sum_values, py::arg("X"), py::arg("skipped"), py::arg("until_decided"))
      .def("quantiles", quantiles)
      .def("permutation_importances", importances);
  module.def("select_rows", selection);
  module.def("numbering", numbering);
  module.def("split_statistics", split_statistics);
}

const Submodule submodule("tree", bind_tree);

}  // namespace

py::dict tree_fields(Tree tree) {
  // Boosters have thousands of small trees, whose arrays weigh less than an owner and a view would.
  constexpr Index kMaxCopiedBytes = 1024;
  py::dict fields;
  const auto put_as = [&]<class T>(T, const char* name, auto& values, Index width = 0) {
    const Index bytes = std::span(values).size_bytes(), count = bytes / sizeof(T);
    const auto shape = width > 0 ? std::vector{count / width, width} : std::vector{count};
    const auto* data = reinterpret_cast<const T*>(values.data());
    const py::object owner = bytes > kMaxCopiedBytes ? to_array(std::move(values)) : py::object();
    const auto key = py::reinterpret_steal<py::str>(PyUnicode_InternFromString(name));
    if (!key) throw py::error_already_set();
    fields[key] = Array<T>(shape, data, owner);
  };
  const auto put = [&]<class T>(const char* name, std::vector<T>& values, Index width = 0) {
    put_as(T{}, name, values, width);
  };
  const auto put_if_any = [&](const char* name, auto& values, Index width = 0) {
    if (!values.empty()) put(name, values, width);
  };
  put("features", tree.features);
  put("thresholds", tree.thresholds);
  put("children", tree.children, 2);
  put_as(bool{}, "missing_left", tree.missing_left);
  put("leaf_values", tree.leaf_values, tree.width);
  put_if_any("leaf_weights", tree.leaf_weights);
  put_if_any("leaf_counts", tree.leaf_counts);
  if (!tree.categories.empty()) put("category_starts", tree.category_starts);
  put_if_any("categories", tree.categories);
  put_if_any("leaf_impurities", tree.leaf_impurities);
  put_if_any("split_values", tree.split_values, tree.width);
  put_if_any("split_impurities", tree.split_impurities);
  put_if_any("target_starts", tree.target_starts);
  if (tree.target_row_bytes == 2) put_as(std::uint16_t{}, "target_rows", tree.target_rows);
  if (tree.target_row_bytes == 4) put_as(std::uint32_t{}, "target_rows", tree.target_rows);
  return fields;
}

}  // namespace fastml::bindings
