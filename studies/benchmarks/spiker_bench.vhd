-- Feeds Spiker+'s generated network from a file, as fast as it takes its input.
-- spikes.txt has a line of bits for each update, the highest input first.
-- results.txt gets a line for each image: its cycles, then the output potentials after each update.
library ieee;
use ieee.std_logic_1164.all;
use ieee.numeric_std.all;
use std.textio.all;

entity spiker_bench is
  generic (inputs, classes, potential_bits, updates : positive);
end entity;

architecture feeding of spiker_bench is
  signal clock, out_of_reset, start : std_logic := '0';
  signal is_idle, takes_input : std_logic;
  signal spikes : std_logic_vector(inputs - 1 downto 0) := (others => '0');
  signal potentials : signed(classes * potential_bits - 1 downto 0);
begin
  clock <= not clock after 5 ns;

  accelerator : entity work.network port map (
    clk => clock, rst_n => out_of_reset, start => start, sample_ready => '1', ready => is_idle,
    sample => takes_input, in_spikes => spikes, out_spikes => open, neuron_dp_none_v => potentials
  );

  process
    file given : text open read_mode is "spikes.txt";
    file results : text open write_mode is "results.txt";
    variable bits, noted, result : line;
    variable next_spikes : std_logic_vector(spikes'range);
    variable cycles : natural := 0;

    procedure await(signal flag : std_logic) is
    begin
      loop
        wait until rising_edge(clock);
        cycles := cycles + 1;
        start <= '0';
        exit when flag = '1';
      end loop;
    end procedure;

    procedure note_potentials is
      variable low : natural;
    begin
      for class in 0 to classes - 1 loop
        low := class * potential_bits;
        write(noted, " " & to_string(to_integer(potentials(low + potential_bits - 1 downto low))));
      end loop;
    end procedure;
  begin
    wait until rising_edge(clock);
    out_of_reset <= '1';
    await(is_idle);
    while not endfile(given) loop
      start <= '1';
      cycles := 0;
      for update in 1 to updates loop
        await(takes_input);
        if update > 1 then
          note_potentials;
        end if;
        readline(given, bits);
        read(bits, next_spikes);
        spikes <= next_spikes;
      end loop;
      await(is_idle);
      note_potentials;
      write(result, to_string(cycles) & noted.all);
      writeline(results, result);
      deallocate(noted);
    end loop;
    file_close(results);
    std.env.finish;
  end process;
end architecture;
