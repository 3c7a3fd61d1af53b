"""The front end's circuit in ngspice."""
