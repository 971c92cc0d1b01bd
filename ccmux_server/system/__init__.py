"""The operating system: PTYs, processes, clocks, the log, and the calls that differ between platforms."""
