// The front end's board: its chips, their wires, and the rules that protect the devices.
#pragma once
#include <map>

#include "dac7311.h"
#include "hc595.h"
#include "ina226.h"

// In the order of PIN_ORDER in board.py.
enum Pin {
  DAC_SCLK, DAC_SYNC_N, GATE_DIN, READ_DIN, SHIFT_CLOCK, SHIFT_DATA, SHIFT_LATCH, ENABLE_N, LIGHT,
  SCL_PULL, SDA_PULL
};
using Options = std::map<std::string, double>;

struct FrontEnd {
  Options options;
  // Tells the cells of the gate switches, the gate's code and the light; asks them for a voltage.
  std::function<void(Hc595Chain::Bits, int, bool)> stimulate;
  std::function<double(Nanoseconds, unsigned, unsigned, int)> measure;

  Rules rules;
  Dac7311 gate{"the gate DAC7311"}, read{"the read DAC7311"};
  Hc595Chain chain{int(options["chain_bits"] - 8 * options["missing_shift_registers"])};
  Ina226 meter{int(options["meter_address"]), options["slowness"]};
  Line enabled{false}, light{false};
  Nanoseconds now = 0;
  int readings = 0;
  bool scl = true, sda = true;

  // A defect of the bus or the meter may wait for some readings.
  bool has(const char* defect) { return options[defect] && readings >= options["after_readings"]; }

  explicit FrontEnd(const Options& given) : options(given) {
    meter.shunt_v = [this] { return column_v(); };
    meter.bus_v = [this] { return monitor_v(); };
    if (options["wrong_id"]) meter.die = 0x2270;
    apply_defects();
  }

  void update(Nanoseconds time, unsigned pins) {
    now = time;
    auto pin = [pins](Pin number) { return bool(pins >> number & 1); };
    enabled.see(now, !pin(ENABLE_N));
    light.see(now, pin(LIGHT));
    bool changed = chain.update(now, pin(SHIFT_CLOCK), pin(SHIFT_LATCH), pin(SHIFT_DATA), rules);
    for (Dac7311* dac : {&gate, &read}) {
      const Pin data = (dac == &gate) != swapped ? GATE_DIN : READ_DIN;
      changed |= dac->update(now, pin(DAC_SCLK), pin(DAC_SYNC_N), pin(data), rules);
    }
    const char* name = "the switches";
    if (changed) {
      const bool open = !enabled.level && now - enabled.fell_at >= 1e3;
      rules.require(open, name, "no break before a new selection or voltage");
    }
    if (enabled.rose) {
      rules.require(gate.settled(now) && read.settled(now), name, "closed before the DACs settled");
      rules.require(chain.is_latched, name, "closed before they were selected");
      rules.require(!meter.measures_shunt(now), name, "closed during a conversion");
      const int code = gate_code();
      const bool within = options["lowest_code"] <= code && code <= options["highest_code"];
      rules.require(within || gates().none(), name, "closed on a gate voltage over the limit");
    }
    if (enabled.fell) meter.disconnect(now);
    if (enabled.moved() || light.moved()) stimulate(gates(), gate_code(), light.level);

    scl = !pin(SCL_PULL) && !scl_low;
    if (!scl_low && !sda_low) meter.update(now, scl, !pin(SDA_PULL), rules);
    sda = !pin(SDA_PULL) && !meter.pulls_sda && !sda_low;
    if (!meter.bus_taken && applied_at != readings) apply_defects();
  }

 private:
  const bool swapped = options["swapped_dacs"];
  bool scl_low = false, sda_low = false;
  int applied_at = -1;

  void apply_defects() {
    applied_at = readings;
    scl_low = has("scl_low");
    sda_low = has("sda_low");
    if (has("no_meter")) meter.address = -1;
    if (has("endless_conversion")) {
      meter.ends_at = 1e30;
      meter.slowness = 1e20;
    }
  }

  int gate_code() const { return gate.code - 2048; }

  // Which of `count` switches, from `first` on, are closed. The shifts clear all other bits.
  Hc595Chain::Bits switches(int first, int count) const {
    return enabled.level ? chain.latched << (256 - first - count) >> (256 - count) : 0;
  }

  Hc595Chain::Bits gates() {
    const int lines = options["rows"] + options["columns"];
    return switches(lines, options["switches"] - lines);
  }

  double column_v() {
    const int rows = options["rows"], columns = options["columns"];
    const bool settled = !enabled.level || now - enabled.rose_at >= options["settle_ns"];
    rules.require(settled, "the amplifier", "a conversion starts before it has settled");
    ++readings;
    const double volts = measure(meter.transfer_at, switches(0, rows).to_ulong(),
                                 switches(rows, columns).to_ulong(), read.code - 2048);
    if (has("shorted")) return 1.0;
    return options["swapped_inputs"] ? -volts : volts;
  }

  // 10 kohm from the gate's DAC and 20 kohm from the other. One that is missing floats.
  double monitor_v() {
    rules.require(gate.settled(now), "the monitor", "read before the DACs settled");
    const double gate_s = options["no_gate_dac"] ? 0 : 1 / 10e3;
    const double read_s = options["no_read_dac"] ? 0 : 1 / 20e3;
    const double code = (gate.code * gate_s + read.code * read_s) / (gate_s + read_s + 1 / 830e3);
    return options["supply_v"] * code / 4096;
  }
};
