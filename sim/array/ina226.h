// The INA226 on a fast-mode I2C bus, after its data sheet (SBOS547B).
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>

#include "timing.h"

struct Ina226 {
  int address;
  double slowness;  // of its conversions, against the typical time
  std::function<double()> shunt_v, bus_v;
  uint16_t maker = 0x5449, die = 0x2260;

  uint16_t configuration = 0x4127, shunt = 0, bus = 0;
  bool ready = true;  // it has been converting since power-up
  bool pulls_sda = false, converting = false;
  Nanoseconds started_at = LONG_AGO, ends_at = LONG_AGO, transfer_at = LONG_AGO;
  double input_v = 0;

  enum { IDLE, ADDRESS, WRITE, READ } phase = IDLE;
  Line scl{true}, sda{true};
  Nanoseconds stopped_at = LONG_AGO, start_at = LONG_AGO;
  bool bus_taken = false;
  int bit = 0, bytes = 0;
  uint8_t byte = 0, pointer = 0;
  uint16_t word = 0;

  bool measures_shunt(Nanoseconds now) const {
    return converting && now < ends_at && (configuration & 1);
  }

  // The switches open. A conversion gives its input's mean, and the rest of that input is zero.
  void disconnect(Nanoseconds now) {
    if (measures_shunt(now)) input_v *= (now - started_at) / (ends_at - started_at);
  }

  // `data` is the FPGA's side of SDA: what the chip itself does breaks no rule.
  void update(Nanoseconds now, bool clock, bool data, Rules& rules) {
    const char* name = "INA226";
    const Nanoseconds previous_rise = scl.rose_at;
    scl.see(now, clock);
    sda.see(now, data);
    if (scl.rose) {
      rules.require(now - scl.fell_at >= 1300, name, "SCL low for under 1300 ns");
      rules.require(now - previous_rise >= 2500 - 1e-3, name, "SCL above 400 kHz");
      rules.require(now - sda.moved_at() >= 100, name, "data set-up under 100 ns");
      sample(sda.level && !pulls_sda);
    } else if (scl.fell) {
      rules.require(now - scl.rose_at >= 600, name, "SCL high for under 600 ns");
      rules.require(now - start_at >= 600, name, "start held for under 600 ns");
      rules.require(!sda.moved(), name, "SDA moves with SCL");
      answer(now);
    } else if (scl.level && sda.moved() && !pulls_sda) {
      rules.require(now - scl.rose_at >= 600, name, "start or stop set-up under 600 ns");
      if (sda.fell) {
        rules.require(now - stopped_at >= 1300, name, "bus free for under 1300 ns");
        if (!bus_taken) transfer_at = now;
      }
      (sda.fell ? start_at : stopped_at) = now;
      bus_taken = sda.fell;
      phase = sda.fell ? ADDRESS : IDLE;
      bit = bytes = 0;
    }
  }

 private:
  void sample(bool level) {
    if (phase == IDLE) return;
    if (++bit <= 8) byte = byte << 1 | level;
    if (bit == 9 && phase == READ && level) phase = IDLE;  // The FPGA wants no more.
  }

  void answer(Nanoseconds now) {
    pulls_sda = false;
    if (phase == IDLE) return;
    if (bit == 9) bit = 0;
    if (bit == 8 && phase == ADDRESS) {
      if ((byte >> 1) != address)
        phase = IDLE;
      else
        phase = (byte & 1) ? READ : WRITE;
      if (phase == READ) word = read(now);
      pulls_sda = phase != IDLE;
    } else if (bit == 8 && phase == WRITE) {
      pulls_sda = true;
      word = word << 8 | byte;
      if (++bytes == 1) pointer = byte;
      if (bytes == 3 && pointer == 0) configure(now);
    } else if (bit < 8 && phase == READ) {
      pulls_sda = !(word >> 15);
      word <<= 1;
    }
  }

  void configure(Nanoseconds now) {
    static const int averages[] = {1, 4, 16, 64, 128, 256, 512, 1024};
    static const int times_us[] = {140, 204, 332, 588, 1100, 2116, 4156, 8244};
    finish(now);
    configuration = word & 0x8000 ? 0x4127 : (word & 0x0FFF) | 0x4000;
    converting = configuration & 3;
    if (!converting) return;
    const bool of_shunt = configuration & 1;
    const int time_us = times_us[configuration >> (of_shunt ? 3 : 6) & 7];
    ready = false;
    started_at = now;
    ends_at = now + 1e3 * slowness * time_us * averages[configuration >> 9 & 7];
    input_v = of_shunt ? shunt_v() : bus_v();
  }

  void finish(Nanoseconds now) {
    if (!converting || now < ends_at) return;
    converting = false;
    ready = true;
    if (configuration & 1)
      shunt = int(std::clamp(std::nearbyint(input_v / 2.5e-6), -32768.0, 32767.0));
    else
      bus = int(std::clamp(std::nearbyint(input_v / 1.25e-3), 0.0, 32767.0));
  }

  uint16_t read(Nanoseconds now) {
    finish(now);
    const bool was_ready = ready;
    switch (pointer) {
      case 0x00: return configuration;
      case 0x01: return shunt;
      case 0x02: return bus;
      case 0x06: ready = false; return was_ready << 3;
      case 0xFE: return maker;
      case 0xFF: return die;
      default: return 0;
    }
  }
};
