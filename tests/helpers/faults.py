"""Devices with every fault, as keys of a design."""

SPREAD = {"conductance": 0.3, "step": 0.3, "nonlinearity": 0.3, "time_constant": 0.3, "cycle": 0.1}
ERRORS = {"read_noise": 0.05, "stuck_off": 0.04, "stuck_on": 0.03}
CURVES = {"g_min": 1e-6, "g_max": 4e-6, "pulses_up": 40, "pulses_down": 50}
CURVES |= {"beta_p": 2, "beta_d": 3}


def device_keys(**tables):
    return {f"device.{table}.{key}": v for table, keys in tables.items() for key, v in keys.items()}


EVERY_FAULT = device_keys(variation=SPREAD, errors=ERRORS, retention={"tau_s": 100})
WINDOWS_ALONE = {"device.name": "li-inse", **EVERY_FAULT}
ONE_CHANNEL = WINDOWS_ALONE | device_keys(pulses=CURVES)
TWO_CHANNELS = ONE_CHANNEL | device_keys(pulses={"channels": 2, "refresh": True})
