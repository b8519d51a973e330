#include "kernels/reference/fingerprint.h"

#include <array>
#include <bit>
#include <cstring>
#include <utility>

namespace qcast::reference {
namespace {

using std::rotr;
using Pair = std::array<uint64_t, 2>;

constexpr uint64_t kPrime0 = 0xC3A5C85C97CB3127;
constexpr uint64_t kPrime1 = 0xB492B66FBE98F273;
constexpr uint64_t kPrime2 = 0x9AE16A3B2F90404F;
constexpr size_t kBlock = 64;

uint64_t Word(const char* bytes, size_t size = sizeof(uint64_t)) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, size);
  return word;
}

uint64_t Fold(uint64_t value) { return value ^ value >> 47; }

uint64_t Mix(uint64_t a, uint64_t b, uint64_t factor) {
  return Fold((b ^ Fold((a ^ b) * factor)) * factor) * factor;
}

// Of 4 to 64 bytes, which are read from both ends.
uint64_t ShortHash(std::string_view bytes) {
  const size_t size = bytes.size();
  const char* start = bytes.data();
  const char* end = start + size;
  const uint64_t factor = kPrime2 + 2 * size;
  if (size < 8) return Mix(size + 8 * Word(start, 4), Word(end - 4, 4), factor);
  if (size <= 16) {
    const uint64_t head = Word(start) + kPrime2;
    const uint64_t tail = Word(end - 8);
    return Mix(rotr(tail, 37) * factor + head, (rotr(head, 25) + tail) * factor,
               factor);
  }
  // Of four words: their stirred sum, and their hash.
  const auto stir = [&](uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                        uint64_t salt) {
    const uint64_t sum = rotr(a + b, 43) + rotr(c, 30) + d;
    return Pair{sum, Mix(sum, a + rotr(b + salt, 18) + c, factor)};
  };
  const uint64_t head = Word(start) * (size <= 32 ? kPrime1 : kPrime2);
  const auto [sum, hash] = stir(head, Word(start + 8), Word(end - 8) * factor,
                                Word(end - 16) * kPrime2, kPrime2);
  if (size <= 32) return hash;
  return stir(Word(start + 16) * factor, Word(start + 24),
              (sum + Word(end - 32)) * factor, (hash + Word(end - 24)) * factor,
              head)[1];
}

// Of half a block, and two seeds.
Pair HalfHash(const char* half, uint64_t a, uint64_t b) {
  const uint64_t first = a + Word(half);
  const uint64_t sum = first + Word(half + 8) + Word(half + 16);
  const uint64_t last = Word(half + 24);
  return {sum + last, rotr(b + first + last, 21) + rotr(sum, 44) + first};
}

struct State {
  void Absorb(const char* block, uint64_t factor, uint64_t weight) {
    x = rotr(x + y + v[0] + Word(block + 8), 37) * factor ^ w[1] * weight;
    y = rotr(y + v[1] + Word(block + 48), 42) * factor + v[0] * weight +
        Word(block + 40);
    z = rotr(z + w[0], 33) * factor;
    v = HalfHash(block, v[1] * factor, x + w[0]);
    w = HalfHash(block + 32, z + w[1], y + Word(block + 16));
    std::swap(x, z);
  }

  uint64_t x;
  uint64_t y;
  uint64_t z;
  Pair v = {};
  Pair w = {};
};

}  // namespace

uint64_t Fingerprint64(std::string_view bytes) {
  if (bytes.size() <= kBlock) return ShortHash(bytes);
  constexpr uint64_t kSeed = 81;
  constexpr uint64_t kSpread = kSeed * kPrime1 + 113;
  State state = {kSeed * kPrime2 + Word(&bytes.front()), kSpread,
                 Fold(kSpread * kPrime2 + 113) * kPrime2};
  for (size_t at = 0; at + kBlock < bytes.size(); at += kBlock) {
    state.Absorb(&bytes[at], kPrime1, 1);
  }
  // The last block ends with the bytes, so it may overlap the one before.
  auto& [x, y, z, v, w] = state;
  const uint64_t factor = kPrime1 + 2 * (z % 256);
  w[0] += (bytes.size() - 1) % kBlock;
  v[0] += w[0];
  w[0] += v[0];
  state.Absorb(&bytes[bytes.size() - kBlock], factor, 9);
  return Mix(Mix(v[0], w[0], factor) + Fold(y) * kPrime0 + z,
             Mix(v[1], w[1], factor) + x, factor);
}

}  // namespace qcast::reference
