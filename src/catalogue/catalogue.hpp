#pragma once

#include <string>
#include <vector>

#include "catalogue/card.hpp"

namespace memfit {

class Catalogue {
 public:
  /// Throws CardError if a card's figures are impossible.
  explicit Catalogue(std::vector<Card> cards);

  /// Smallest first.
  [[nodiscard]] const std::vector<Card>& cards() const { return cards_; }

  /// Forgives case, spaces, punctuation and the vendor's words. Null if no card has the name.
  [[nodiscard]] const Card* match(const std::string& name) const;
  /// Like `match`, but throws CardError with suggestions.
  [[nodiscard]] const Card& find(const std::string& name) const;

  /// Checks a card and sets its overhead. With no readings of its own, it gets the range of all
  /// the catalogue's. Throws CardError.
  [[nodiscard]] Card complete(Card card) const;

 private:
  std::vector<Card> cards_;
  std::vector<Bytes> all_readings_;
};

}  // namespace memfit
