// The DAC7311 at 3.3 V, after its data sheet (SBAS442D).
#pragma once
#include "timing.h"

struct Dac7311 {
  const char* name;
  int code = 0;  // at power-up
  bool is_set = false;
  Nanoseconds set_at = LONG_AGO;

  Line sclk{true}, sync_n{true}, din{false};
  unsigned frame = 0;
  int bits = 0;

  bool settled(Nanoseconds now) const { return is_set && now - set_at >= 20e3; }

  // Returns whether the output took a new code.
  bool update(Nanoseconds now, bool clock, bool select_n, bool data, Rules& rules) {
    const Nanoseconds previous_fall = sclk.fell_at;
    sclk.see(now, clock);
    sync_n.see(now, select_n);
    din.see(now, data);
    if (sync_n.fell) {
      rules.require(now - sync_n.rose_at >= 50, name, "SYNC high for under 50 ns");
      rules.require(now - set_at >= 100, name, "under 100 ns from the 16th edge to a new frame");
      bits = 0;
    }
    if (sync_n.level) return false;  // An unfinished frame is lost.
    if (din.moved()) rules.require(now - previous_fall >= 4.5, name, "data hold under 4.5 ns");
    if (sclk.rose) rules.require(now - sclk.fell_at >= 25, name, "SCLK low for under 25 ns");
    if (!sclk.fell || bits == 16) return false;
    rules.require(now - sclk.rose_at >= 25, name, "SCLK high for under 25 ns");
    rules.require(now - din.moved_at() >= 5, name, "data set-up under 5 ns");
    frame = (frame << 1 | din.level) & 0xFFFF;
    if (++bits < 16) return false;
    rules.require(frame >> 14 == 0, name, "powered down");
    code = frame >> 2 & 0xFFF;
    is_set = true;
    set_at = now;
    return true;
  }
};
