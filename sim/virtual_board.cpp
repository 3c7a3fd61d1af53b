// Clocks the generated system. Each message on standard input is fed to it as bytes, and what it
// has sent by the time it is idle goes back as one message. A message starts with its length,
// and a reply before that with the cycles that it took. An empty message is a reset.
// Two lengths are commands: WATCH gives what the probe has shown since the last WATCH, sixteen bytes
// a sighting, and LOOK_AWAY stops collecting those.
//
// With HAS_FAULTS the arguments are the fault to switch on and the most cycles to run in all, and
// the replies meet back-pressure.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "Vtrispike.h"
#include "verilated.h"

constexpr uint32_t WATCH = 0xFFFFFFFF, LOOK_AWAY = 0xFFFFFFFE;
constexpr int SIGHTING_BITS = 111, SIGHTING_BYTES = 16;

static void reply(uint32_t cycles, std::vector<uint8_t>& bytes) {
  uint32_t length = bytes.size();
  std::fwrite(&cycles, sizeof cycles, 1, stdout);
  std::fwrite(&length, sizeof length, 1, stdout);
  std::fwrite(bytes.data(), 1, length, stdout);
  std::fflush(stdout);
  bytes.clear();
}

static void collect(const Vtrispike& top, std::vector<uint8_t>& sightings) {
  // As bytes, since Verilator gives a port of over 64 bits another type.
  const auto* valid = reinterpret_cast<const uint8_t*>(&top.probe_valid);
  for (int channel = 0; channel < 8 * int(sizeof top.probe_valid); channel++) {
    if (!(valid[channel / 8] >> channel % 8 & 1)) continue;
    size_t first = sightings.size();
    sightings.resize(first + SIGHTING_BYTES);
    for (int bit = 0, at = channel * SIGHTING_BITS; bit < SIGHTING_BITS; bit++, at++)
      sightings[first + bit / 8] |= (top.probe_payload[at / 32] >> at % 32 & 1) << bit % 8;
  }
}

int main(int, char** arguments) {
  VerilatedContext context;
  // Memories without initial contents start at random, so that nothing can lean on zeros.
  context.randReset(2);
  context.randSeed(1);
  Vtrispike top{&context};
  std::vector<uint8_t> in, out, sightings;
  bool is_watching = false;
#ifdef HAS_FAULTS
  top.fault = std::atoi(arguments[1]);
  long long cycles_left = std::atoll(arguments[2]);
  std::minstd_rand stalls;
#endif
  auto tick = [&] {
#ifdef HAS_FAULTS
    if (!cycles_left--) std::exit(1);
    top.tx_ready = stalls() >> 16 & 1;
#endif
    top.clk = 0;
    top.eval();
    if (top.tx_valid && top.tx_ready) out.push_back(top.tx_payload);
    if (is_watching) collect(top, sightings);
    top.clk = 1;
    top.eval();
  };

  top.rx_valid = 0;
  top.tx_ready = 1;
  top.rst = 1;
  tick();
  top.rst = 0;
  uint32_t length;
  while (std::fread(&length, sizeof length, 1, stdin) == 1) {
    if (length == WATCH || length == LOOK_AWAY) {
      is_watching = length == WATCH;
      reply(0, sightings);
      continue;
    }
    in.resize(length);
    if (std::fread(in.data(), 1, length, stdin) != length) break;
    if (!length) {
      top.rst = 1;
      tick();
      top.rst = 0;
    }
    top.rx_valid = 1;
    for (uint8_t byte : in) {
      top.rx_payload = byte;
      tick();
    }
    top.rx_valid = 0;
    uint32_t cycles = 0;
    do tick(), cycles++;
    while (!top.idle);
    reply(cycles, out);
  }
  top.final();
}
