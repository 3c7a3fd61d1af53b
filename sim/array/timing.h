// What the chips' models share: time, and the record of the first rule that was broken.
#pragma once
#include <string>

using Nanoseconds = double;
constexpr Nanoseconds LONG_AGO = -1e18;

struct Rules {
  std::string broken;

  void require(bool kept, const char* chip, const char* rule) {
    if (!kept && broken.empty()) broken = std::string(chip) + ": " + rule;
  }
};

// A logic input that remembers its edges.
struct Line {
  bool level;
  bool rose = false, fell = false;
  Nanoseconds rose_at = LONG_AGO, fell_at = LONG_AGO;

  void see(Nanoseconds now, bool seen) {
    rose = seen && !level;
    fell = !seen && level;
    level = seen;
    if (rose) rose_at = now;
    if (fell) fell_at = now;
  }
  bool moved() const { return rose || fell; }
  Nanoseconds moved_at() const { return rose_at > fell_at ? rose_at : fell_at; }
};
