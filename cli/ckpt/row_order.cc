#include "cli/ckpt/row_order.h"

#include <cmath>
#include <numeric>

#include "base/text.h"

namespace tfkeep::cli::ckpt {
namespace {

enum class KeyRank { NotANumber, Ordinary, Nothing };

KeyRank rank_of(const SortKey& key) {
  if (std::holds_alternative<std::monostate>(key)) return KeyRank::Nothing;
  const double* const number = std::get_if<double>(&key);
  return number != nullptr && std::isnan(*number) ? KeyRank::NotANumber : KeyRank::Ordinary;
}

bool comes_before(const SortKey& left, const SortKey& right) {
  if (const auto* text = std::get_if<std::string>(&left))
    return precedes_by_number(*text, std::get<std::string>(right));
  return std::get<double>(left) > std::get<double>(right);
}

}  // namespace

std::vector<std::size_t> RowOrder::order_of(const std::vector<SortKey>& keys) const {
  std::vector<std::size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::size_t first, std::size_t second) {
    const SortKey& left = keys[first];
    const SortKey& right = keys[second];
    if (rank_of(left) != KeyRank::Ordinary || rank_of(right) != KeyRank::Ordinary)
      return rank_of(left) < rank_of(right);
    return comes_before(keys[reverse ? second : first], keys[reverse ? first : second]);
  });
  return order;
}

void RowOrder::keep_in_view(std::vector<Table::Column>& columns) const {
  for (Table::Column& each : columns) {
    std::string name = in_lower_case(each.title);
    std::ranges::replace(name, ' ', '-');
    if (name == column) each.spare = 0;
  }
}

}  // namespace tfkeep::cli::ckpt
