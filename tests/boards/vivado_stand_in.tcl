# Runs a project's script with none of Vivado's work. The environment says how it went.
proc unknown {args} {}
proc get_timing_paths {kind} { return $kind }
proc get_property {name path} { return [expr {$path eq "-setup" ? $::env(SETUP_NS) : 0.05}] }
proc get_cells {args} {
    set cells {LUT* {a b c} FD* {d e} RAMB18* {f} RAMB36* {g h} DSP48* {i}}
    set pattern [lindex [split [lindex $args end]] end]
    return [expr {[dict exists $cells $pattern] ? [dict get $cells $pattern] : ""}]
}
proc place_design {} {
    if {$::env(SETUP_NS) eq "none"} { puts "ERROR: \[Place 30-58\] IO placement is infeasible."; exit 1 }
}
proc write_bitstream {args} { close [open [lindex $args end] w] }
close [open vivado.log w]
source [lindex $argv end]
