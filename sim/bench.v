// The signals that cocotb may touch, around the generated system.
module bench;
  reg clk /*verilator public_flat_rw*/, rst /*verilator public_flat_rw*/;
  reg record /*verilator public_flat_rw*/ = 0;
  reg [8:0] rx /*verilator public_flat_rw*/ = 0;
  wire idle /*verilator public_flat_rd*/;
  wire tx_valid /*verilator public_flat_rd*/;
  wire [7:0] tx_payload /*verilator public_flat_rd*/;
  // As many as any core has. Those that it lacks stay low.
  localparam CHANNELS = 32, SIGHTING_BITS = 111;
  wire [CHANNELS-1:0] probe_valid;
  wire [CHANNELS*SIGHTING_BITS-1:0] probe_payload;

  trispike system (
      .clk(clk), .rst(rst), .idle(idle),
      .rx_valid(rx[8]), .rx_payload(rx[7:0]), .rx_ready(),
      .tx_valid(tx_valid), .tx_payload(tx_payload), .tx_ready(1'b1),
      .probe_valid(probe_valid), .probe_payload(probe_payload)
  );

  // Into a file, which is many times faster than waking Python for each sighting.
  integer sightings, channel;
  initial sightings = $fopen("sightings.txt", "w");
  always @(negedge clk)
    if (probe_valid != 0)
      for (channel = 0; channel < CHANNELS; channel = channel + 1)
        if (probe_valid[channel])
          $fdisplay(sightings, "%h", probe_payload[channel*SIGHTING_BITS+:SIGHTING_BITS]);
  always @(posedge idle) $fflush(sightings);

  initial $c("Verilated::traceEverOn(true);");
  // Loading a network would fill the file with nothing of interest.
  always @(posedge record) begin
    $dumpfile("waveform.vcd");
    $dumpvars;
  end
endmodule
