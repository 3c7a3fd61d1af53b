// A chain of 74HC595s. The data sheets give no timing for 3.3 V; these limits are assumed, and slow.
#pragma once
#include <bitset>

#include "timing.h"

struct Hc595Chain {
  using Bits = std::bitset<256>;
  int length;
  Bits shifted = ~Bits(), latched = ~Bits();  // undefined at power-up, so the worst
  bool is_latched = false;

  Line clock{false}, latch{false}, data{false};

  bool last_bit() const { return length > 0 && shifted[length - 1]; }

  // Returns whether the outputs were latched.
  bool update(Nanoseconds now, bool srclk, bool rclk, bool ser, Rules& rules) {
    const char* name = "74HC595";
    const Nanoseconds previous_rise = clock.rose_at;
    clock.see(now, srclk);
    latch.see(now, rclk);
    data.see(now, ser);
    if (clock.fell) rules.require(now - clock.rose_at >= 100, name, "SRCLK high for under 100 ns");
    if (latch.fell) rules.require(now - latch.rose_at >= 100, name, "RCLK high for under 100 ns");
    if (clock.rose) {
      rules.require(now - clock.fell_at >= 100, name, "SRCLK low for under 100 ns");
      rules.require(now - previous_rise >= 200, name, "SRCLK above 5 MHz");
      rules.require(now - data.moved_at() >= 125, name, "data set-up under 125 ns");
      shifted <<= 1;
      shifted[0] = data.level;
    }
    if (latch.rose) {
      rules.require(now - clock.rose_at >= 100, name, "under 100 ns from SRCLK to RCLK");
      latched = shifted;
      is_latched = true;
    }
    return latch.rose;
  }
};
