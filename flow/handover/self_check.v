// Checks trispike_axi against vectors from the golden model, with gaps and back-pressure:
//   iverilog -o bench trispike_axi_tb.v trispike_axi.v && vvp bench
// It prints PASS, or stops with an error at the first difference. It ends by stopping its clock,
// so that several benches can share a simulation.
module trispike_axi_tb;
  localparam ADDRESS_BITS = @ADDRESS_BITS@;
  localparam PATIENCE_CYCLES = @PATIENCE_CYCLES@;

  reg aclk = 0, aresetn = 0, is_done = 0;
  reg [31:0] s_tdata = 0, wdata = 0, received = 0;
  reg [ADDRESS_BITS-1:0] awaddr = 0, araddr = 0;
  reg s_tvalid = 0, m_tready = 0, awvalid = 0, wvalid = 0, arvalid = 0;
  wire s_tready, m_tvalid, m_tlast, awready, wready, bvalid, arready, rvalid, irq;
  wire [31:0] m_tdata, rdata;
  wire [1:0] bresp, rresp;
  integer seed = 1, checks = 0, quiet_cycles = 0;

  trispike_axi core (
      .aclk(aclk), .aresetn(aresetn),
      .s_axis_tdata(s_tdata), .s_axis_tvalid(s_tvalid), .s_axis_tready(s_tready),
      .m_axis_tdata(m_tdata), .m_axis_tvalid(m_tvalid), .m_axis_tready(m_tready),
      .m_axis_tlast(m_tlast),
      .s_axil_awaddr(awaddr), .s_axil_awprot(3'd0), .s_axil_awvalid(awvalid),
      .s_axil_awready(awready), .s_axil_wdata(wdata), .s_axil_wstrb(4'hf),
      .s_axil_wvalid(wvalid), .s_axil_wready(wready),
      .s_axil_bresp(bresp), .s_axil_bvalid(bvalid), .s_axil_bready(1'b1),
      .s_axil_araddr(araddr), .s_axil_arprot(3'd0), .s_axil_arvalid(arvalid),
      .s_axil_arready(arready), .s_axil_rdata(rdata), .s_axil_rresp(rresp),
      .s_axil_rvalid(rvalid), .s_axil_rready(1'b1),
      .irq(irq)
  );

  initial while (is_done !== 1) #5 aclk = !aclk;

  always @(posedge aclk) begin
    quiet_cycles <= quiet_cycles + 1;
    if (bvalid || rvalid || s_tvalid && s_tready || m_tvalid && m_tready) quiet_cycles <= 0;
    if (quiet_cycles > PATIENCE_CYCLES) $fatal(1, "FAIL: the core has stopped answering");
  end

  // Each task starts and ends on a falling edge, and looks at the core just before a rising one.
  task write(input [31:0] address, input [31:0] data);
    begin
      {awaddr, wdata, awvalid, wvalid} = {address[ADDRESS_BITS-1:0], data, 2'b11};
      while (awready !== 1 || wready !== 1) @(negedge aclk);
      @(negedge aclk) {awvalid, wvalid} = 0;
      while (bvalid !== 1) @(negedge aclk);
      if (bresp !== 0) $fatal(1, "FAIL: the write to %h is refused", address);
    end
  endtask

  task read(input [31:0] address, input [31:0] wanted);
    begin
      {araddr, arvalid} = {address[ADDRESS_BITS-1:0], 1'b1};
      while (arready !== 1) @(negedge aclk);
      @(negedge aclk) arvalid = 0;
      while (rvalid !== 1) @(negedge aclk);
      if (rresp !== 0 || rdata !== wanted)
        $fatal(1, "FAIL: address %h holds %h, not %h", address, rdata, wanted);
      checks = checks + 1;
    end
  endtask

  task send(input [31:0] token);
    begin
      while ($random(seed) % 3 == 0) @(negedge aclk);
      {s_tdata, s_tvalid} = {token, 1'b1};
      while (s_tready !== 1) @(negedge aclk);
      @(negedge aclk) s_tvalid = 0;
    end
  endtask

  task receive(input [31:0] wanted, input [31:0] mask, input last);
    begin
      while (m_tvalid !== 1 || $random(seed) % 2 == 0) @(negedge aclk);
      if ((m_tdata & mask) !== wanted || m_tlast !== last)
        $fatal(1, "FAIL: a result is %h with tlast %b, not %h", m_tdata, m_tlast, wanted);
      {received, m_tready} = {m_tdata, 1'b1};
      @(negedge aclk) m_tready = 0;
      checks = checks + 1;
    end
  endtask

  task see_irq(input wanted);
    begin
      repeat (2) @(negedge aclk);
      if (irq !== wanted) $fatal(1, "FAIL: irq is %b", irq);
    end
  endtask

  // Of the class that has just been received.
  task report(input integer sample, input integer label);
    if (!received[16]) $display("Sample %0d: class %0d, label %0d", sample, received[7:0], label);
    else $display("Sample %0d: no class, label %0d", sample, label);
  endtask

  initial begin
    repeat (4) @(negedge aclk);
    aresetn = 1;
@VECTORS@
    $display("PASS: %0d values equal the golden model's", checks);
    is_done = 1;
  end
endmodule
