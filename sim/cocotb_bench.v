// The signals that cocotb may touch, around the generated system.
module bench;
  reg clk /*verilator public_flat_rw*/, rst /*verilator public_flat_rw*/;
  reg record /*verilator public_flat_rw*/ = 0, flush /*verilator public_flat_rw*/ = 0;
  // Bytes and sightings pass through files: many times faster than waking Python for each.
  reg [31:0] bytes_written /*verilator public_flat_rw*/ = 0;
  reg is_served /*verilator public_flat_rd*/ = 0;
  reg [31:0] bytes_sent = 0;
  reg rx_valid = 0;
  reg [7:0] rx_payload = 0;
  wire idle, tx_valid;
  wire [7:0] tx_payload;
  // As many as any core has. Those that it lacks stay low.
  localparam CHANNELS = 32, SIGHTING_BITS = 111;
  wire [CHANNELS-1:0] probe_valid;
  wire [CHANNELS*SIGHTING_BITS-1:0] probe_payload;

  trispike system (
      .clk(clk), .rst(rst), .idle(idle),
      .rx_valid(rx_valid), .rx_payload(rx_payload), .rx_ready(),
      .tx_valid(tx_valid), .tx_payload(tx_payload), .tx_ready(1'b1),
      .probe_valid(probe_valid), .probe_payload(probe_payload)
  );

  integer requests, replies, sightings, channel;
  initial begin
    requests = $fopen("requests.bin", "rb");
    replies = $fopen("replies.txt", "w");
    sightings = $fopen("sightings.txt", "w");
  end

  always @(posedge clk) begin
    rx_valid <= bytes_sent != bytes_written;
    if (bytes_sent != bytes_written) begin
      rx_payload <= $fgetc(requests);
      bytes_sent <= bytes_sent + 1;
    end
    is_served <= bytes_sent == bytes_written && !rx_valid && idle;
    if (tx_valid) $fwrite(replies, "%h", tx_payload);
    if (probe_valid != 0)
      for (channel = 0; channel < CHANNELS; channel = channel + 1)
        if (probe_valid[channel])
          $fdisplay(sightings, "%h", probe_payload[channel*SIGHTING_BITS+:SIGHTING_BITS]);
  end

  always @(posedge flush) begin
    $fflush(replies);
    $fflush(sightings);
  end

  initial $c("Verilated::traceEverOn(true);");
  // Loading a network would fill the file with nothing of interest.
  always @(posedge record) begin
    $dumpfile("waveform.vcd");
    $dumpvars;
  end
endmodule
